#include "api/actions/calls.h"

#include "api/base_url.h"
#include "api/guards.h"
#include "api/routes.h"
#include "auth/signed_url.h"
#include "base/text.h"

#include <netinet/in.h>
#include <stdlib.h>

enum {
    /* More than the longest request can make of one, with every byte escaped. */
    URL_MAX_BYTES = 4 * HEADERS_MAX_BYTES
};

struct incoming_block {
    struct block_writer *writer; /* NULL once committed or aborted */
    int64_t size;
};

/* The toolkit knows a denial by how its message starts. */
static enum status mark_denial(enum status status, const char *opening, struct error *error)
{
    if (status == STATUS_DENIED && !text_after(error->message, opening))
        error_describe(error, "%s %s", opening, error->message);
    return status;
}

static void free_buffer(void *buffer)
{
    buffer_free(buffer);
}

static enum status start_url(struct request *request, struct buffer **url, struct error *error)
{
    *url = arena_allocate(&request->arena, sizeof **url);
    **url = buffer_with_limit(URL_MAX_BYTES);
    request_defer(request, free_buffer, *url);
    return request_base_url(request, *url, error);
}

static const char *finish_url(const struct request *request, enum direction direction,
                              struct location_id location, struct buffer *url)
{
    signed_url_append(services_of(request)->auth, direction, location, url);
    return buffer_text(url);
}

static void note_entry(struct request *request, const char *key, const char *version)
{
    request_note(request, LOG_TEXT("key", key));
    request_note(request, LOG_TEXT("version", version));
}

enum status call_lookup(struct request *request, struct lookup lookup, struct hit *hit,
                        const char **url, struct error *error)
{
    lookup.job = job_of(request);
    lookup.client = request_header(request, "User-Agent");
    note_entry(request, lookup.keys[0], lookup.version);
    *url = NULL;

    enum status status = engine_lookup(services_of(request)->engine, &lookup, hit, error);
    if (status == STATUS_ABSENT) {
        request_note(request, LOG_TEXT("result", "miss"));
        return STATUS_OK;
    }
    if (status != STATUS_OK)
        return mark_denial(status, "cache read denied:", error);

    request_note(request, LOG_TEXT("result", "hit"));
    if (strcmp(hit->key, lookup.keys[0]) != 0)
        request_note(request, LOG_TEXT("matched_key", hit->key));
    if (hit->direct_url) {
        request_defer(request, free, hit->direct_url);
        *url = hit->direct_url;
        return STATUS_OK;
    }
    struct buffer *base;
    status = start_url(request, &base, error);
    if (status == STATUS_OK)
        *url = finish_url(request, DIRECTION_DOWNLOAD, hit->location, base);
    return status;
}

enum status call_reserve(struct request *request, struct reservation reservation,
                         struct location_id *upload, const char **url, struct error *error)
{
    note_entry(request, reservation.key, reservation.version);
    /* First, so that a request that cannot be answered reserves nothing. */
    struct buffer *base;
    enum status status = start_url(request, &base, error);
    if (status != STATUS_OK)
        return status;

    char peer[INET6_ADDRSTRLEN];
    request_peer(request, peer, sizeof peer);
    const char *behind_proxy = request_header(request, "X-Forwarded-For");

    reservation.job = job_of(request);
    reservation.runner = behind_proxy ? behind_proxy : peer;
    reservation.client = request_header(request, "User-Agent");
    reservation.host = buffer_text(base);
    status = engine_reserve(services_of(request)->engine, &reservation, upload, error);
    if (status == STATUS_OK && url)
        *url = finish_url(request, DIRECTION_UPLOAD, *upload, base);
    return mark_denial(status, "cache write denied:", error);
}

enum status call_finalize(struct request *request, struct finalization finalization, int64_t *entry,
                          struct error *error)
{
    finalization.job = job_of(request);
    note_entry(request, finalization.key, finalization.version);
    request_note(request, LOG_NUMBER("bytes", finalization.size));
    enum status status = engine_finalize(services_of(request)->engine, &finalization, entry, error);
    return mark_denial(status, "cache write denied:", error);
}

static void abort_block(void *context)
{
    struct incoming_block *block = context;
    if (block->writer)
        block_abort(block->writer);
    block->writer = NULL;
}

static enum status write_piece(struct request *request, struct bytes piece, struct error *error)
{
    struct incoming_block *block = request->body_sink;
    block->size += (int64_t)piece.size;
    enum status status = block_write(block->writer, piece, error);
    if (status != STATUS_OK)
        abort_block(block);
    return status;
}

enum status call_begin_block(struct request *request, const struct block_target *target,
                             struct error *error)
{
    struct incoming_block *block = arena_allocate(&request->arena, sizeof *block);
    enum status status =
        engine_begin_block(services_of(request)->engine, target, &block->writer, error);
    if (status != STATUS_OK)
        return status;
    request_defer(request, abort_block, block);
    request_stream_body(request, write_piece, block);
    return STATUS_OK;
}

enum status call_commit_block(struct request *request, struct error *error)
{
    struct incoming_block *block = request->body_sink;
    struct block_writer *writer = block->writer;
    block->writer = NULL;
    request_note(request, LOG_NUMBER("bytes", block->size));
    metric_add(services_of(request)->runtime->metrics, METRIC_UPLOADED_BYTES, block->size);
    return block_commit(writer, error);
}
