#include "api/actions/calls.h"

#include "api/actions/admission.h"
#include "api/actions/dropped_saves.h"
#include "api/base_url.h"
#include "api/forges/forges.h"
#include "api/routes.h"
#include "auth/signed_url.h"
#include "base/buildkit.h"
#include "base/text.h"

#include <netinet/in.h>
#include <stdlib.h>

enum {
    /* More than the longest request can make of one, with every byte escaped. */
    URL_MAX_BYTES = 4 * HEADERS_MAX_BYTES
};

struct incoming_block {
    struct block_writer *writer; /* NULL once committed, aborted or dropped */
    struct save_step step;
    struct client_checksums *checksums;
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

static struct buffer *new_url(struct request *request)
{
    struct buffer *url = arena_allocate(&request->arena, sizeof *url);
    *url = buffer_with_limit(URL_MAX_BYTES);
    request_defer(request, free_buffer, url);
    return url;
}

static enum status append_download_url(const struct request *request, struct location_id location,
                                       struct buffer *url, struct error *error)
{
    if (is_from_forgejo(request))
        return forgejo_download_url(request, location, url, error);
    enum status status = request_base_url(request, url, error);
    signed_url_append(services_of(request)->auth, DIRECTION_DOWNLOAD, location, request->job_tag,
                      url);
    return status;
}

static void note_entry(struct request *request, const char *key, const char *version)
{
    request_note(request, LOG_TEXT("key", key));
    request_note(request, LOG_TEXT("version", version));
}

enum status call_lookup(struct request *request, struct lookup lookup, struct hit *hit,
                        const char **url, struct error *error)
{
    lookup.client = request_header(request, "User-Agent");
    note_entry(request, lookup.keys[0], lookup.version);
    *url = NULL;

    enum status status = admitted_job(request, &lookup.job, error);
    if (status == STATUS_OK)
        status = engine_lookup(services_of(request)->engine, &lookup, hit, error);
    /* Other clients try again after an error, where BuildKit would fail its export. */
    else if (status == STATUS_DENIED || is_buildkit_version(lookup.version))
        status = STATUS_ABSENT;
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
    struct buffer *own = new_url(request);
    status = append_download_url(request, hit->location, own, error);
    if (status == STATUS_OK)
        *url = buffer_text(own);
    return status;
}

enum status call_reserve(struct request *request, struct reservation reservation,
                         struct reserved *reserved, struct error *error)
{
    note_entry(request, reservation.key, reservation.version);
    /* First, so that a request that cannot be answered reserves nothing. */
    struct buffer *base = new_url(request);
    enum status status = request_base_url(request, base, error);
    if (status != STATUS_OK)
        return status;

    char peer[INET6_ADDRSTRLEN];
    request_peer(request, peer, sizeof peer);
    const char *behind_proxy = request_header(request, "X-Forwarded-For");

    reservation.runner = behind_proxy ? behind_proxy : peer;
    reservation.client = request_header(request, "User-Agent");
    reservation.host = buffer_text(base);

    struct save_step step = {.request = request,
                             .is_droppable = is_buildkit_version(reservation.version)};
    /* No Upload has this id, so the later steps of a save that is dropped here are dropped too. */
    struct location_id upload = {0};
    status = admitted_job(request, &reservation.job, error);
    if (status == STATUS_OK)
        status = save_step_begin(&step, error);
    if (status == STATUS_OK)
        status = engine_reserve(services_of(request)->engine, &reservation, &upload, error);
    status = save_step_end(&step, status, error);
    if (status != STATUS_OK)
        return mark_denial(status, "cache write denied:", error);

    signed_url_append(services_of(request)->auth, DIRECTION_UPLOAD, upload, request->job_tag, base);
    buffer_append_text(base, step.is_droppable ? "&" DROPPABLE_PARAMETER "=1" : "");
    reserved->url = buffer_text(base);
    reserved->cache_id = upload_number(upload) | (step.is_droppable ? DROPPABLE_BIT : 0);
    return STATUS_OK;
}

/* Every save ends with a finalize, so that is where each dropped one is counted once. */
static void report_dropped(struct request *request, const struct finalization *finalization)
{
    const struct runtime *runtime = services_of(request)->runtime;
    metric_add(runtime->metrics, METRIC_DROPPED_SAVES, 1);
    log_event(runtime->log, LOG_WARNING, "dropped a save, so that BuildKit's build goes on",
              LOG_TEXT("repository", finalization->job ? finalization->job->repository : NULL),
              LOG_TEXT("key", finalization->key), LOG_NUMBER("bytes", finalization->size));
}

enum status call_finalize(struct request *request, struct finalization finalization, int64_t *entry,
                          struct error *error)
{
    note_entry(request, finalization.key, finalization.version);
    request_note(request, LOG_NUMBER("bytes", finalization.size));
    struct save_step step = {
        .request = request, .is_droppable = finalization.is_droppable, .needs_blocks = true};
    *entry = 0;
    enum status status = admitted_job(request, &finalization.job, error);
    if (status == STATUS_OK)
        status = save_step_begin(&step, error);
    if (status == STATUS_OK)
        status = engine_finalize(services_of(request)->engine, &finalization, entry, error);
    status = save_step_end(&step, status, error);
    if (step.was_dropped)
        report_dropped(request, &finalization);
    return mark_denial(status, "cache write denied:", error);
}

static void abort_block(void *context)
{
    struct incoming_block *block = context;
    if (block->writer)
        block_abort(block->writer);
    block->writer = NULL;
}

enum status call_write_block(struct request *request, struct bytes piece, struct error *error)
{
    struct incoming_block *block = request->body_sink;
    block->size += (int64_t)piece.size;
    client_checksums_add(block->checksums, piece);
    if (block->step.was_dropped)
        return STATUS_OK;

    enum status status = save_step_begin(&block->step, error);
    if (status == STATUS_OK)
        status = block_write(block->writer, piece, error);
    if (status != STATUS_OK)
        abort_block(block);
    return save_step_end(&block->step, status, error);
}

static enum status find_own_upload(struct request *request, struct block_call *call,
                                   struct error *error)
{
    const struct job *job;
    enum status status = admitted_job(request, &job, error);
    if (status != STATUS_OK)
        return status;
    return engine_find_upload(services_of(request)->engine, job, call->number, &call->target.upload,
                              error);
}

enum status call_begin_block(struct request *request, struct block_call call, struct error *error)
{
    struct incoming_block *block = arena_allocate(&request->arena, sizeof *block);
    block->step = (struct save_step){.request = request, .is_droppable = call.is_droppable};
    block->checksums = client_checksums_open(request, call.checksums);

    enum status status = save_step_begin(&block->step, error);
    if (status == STATUS_OK && call.target.kind == BLOCK_RANGE)
        status = find_own_upload(request, &call, error);
    if (status == STATUS_OK)
        status =
            engine_begin_block(services_of(request)->engine, &call.target, &block->writer, error);
    request_defer(request, abort_block, block);
    request_stream_body(request, call_write_block, block);
    return save_step_end(&block->step, status, error);
}

enum status call_commit_block(struct request *request, struct error *error)
{
    struct incoming_block *block = request->body_sink;
    request_note(request, LOG_NUMBER("bytes", block->size));
    enum status status = client_checksums_verify(block->checksums, error);
    if (status != STATUS_OK || block->step.was_dropped)
        return status;

    status = save_step_begin(&block->step, error);
    if (status == STATUS_OK) {
        status = block_commit(block->writer, error);
        block->writer = NULL;
    }
    return save_step_end(&block->step, status, error);
}
