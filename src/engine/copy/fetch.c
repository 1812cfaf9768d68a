/* The caller chooses the host, but the paths are fixed and no redirect is followed. So a copy
 * cannot be made to read anything else that this server can reach. */
#include "engine/copy/fetch.h"

#include "base/checksum.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    BAD_GATEWAY = 502,
    GATEWAY_TIMEOUT = 504,
};

struct fetch {
    const struct copy *copy;
    const struct copied_entry *entry;
    struct whole_save *save;
    struct checksum_stream *stream;
    struct buffer trailer; /* what follows the listed size */
    enum status status;
    struct error problem;
};

enum status copy_source_check(const char *url, const char *key, struct error *error)
{
    const char *host = text_after(url, text_after(url, "https") ? "https://" : "http://");
    if (!host || !*host || strpbrk(host, "/\\?#@"))
        return fail(error, STATUS_INVALID,
                    "from must be like http://cache.example.com:3000, with no path");
    for (; *key; key++)
        if (iscntrl((uint8_t)*key))
            return fail(error, STATUS_INVALID, "the source's key holds a control character");
    return STATUS_OK;
}

static bool take_piece(void *context, struct bytes piece)
{
    struct fetch *fetch = context;
    struct bytes payload = piece;
    if (fetch->entry->size != SIZE_UNKNOWN)
        payload.size = MIN(piece.size, (size_t)(fetch->entry->size - fetch->save->size));
    buffer_append(&fetch->trailer, (const char *)piece.data + payload.size,
                  piece.size - payload.size);
    checksum_stream_add(fetch->stream, payload);
    fetch->status = *fetch->copy->is_ending
                        ? fail(&fetch->problem, STATUS_UNAVAILABLE, "this server is stopping")
                        : whole_save_write(fetch->save, payload, &fetch->problem);
    return fetch->status == STATUS_OK && !fetch->trailer.overflowed;
}

static enum status check_whole(const struct fetch *fetch, const struct http_reply *reply,
                               struct error *error)
{
    const int64_t listed = fetch->entry->size;
    const bool is_foreign = fetch->copy->is_foreign;
    const struct checksum sum = checksum_stream_sum(fetch->stream);
    const struct bytes due = {&sum, is_foreign ? 0 : sizeof sum};

    if (listed != SIZE_UNKNOWN && (fetch->save->size != listed || fetch->trailer.size != due.size ||
                                   fetch->trailer.overflowed))
        return fail(error, STATUS_DAMAGED, "the source did not send the %" PRId64 " bytes it lists",
                    listed);
    if (memcmp(fetch->trailer.data, due.data, due.size) != 0)
        return fail(error, STATUS_DAMAGED, "the bytes were changed on their way from the source");
    /* A body that only ends with its connection looks the same when it is cut. */
    bool is_framed =
        http_reply_header(reply, "Content-Length") || http_reply_header(reply, "Transfer-Encoding");
    if (listed == SIZE_UNKNOWN && (!is_framed || fetch->save->size == 0))
        return fail(error, STATUS_DAMAGED, "nothing shows that the source sent all of it");
    return STATUS_OK;
}

static enum status judge(const struct fetch *fetch, const struct http_reply *reply,
                         enum status sent, struct error *error)
{
    const long code = reply->status;
    if (fetch->status != STATUS_OK)
        return fail(error, fetch->status == STATUS_ABSENT ? STATUS_UNAVAILABLE : fetch->status,
                    "%s", fetch->problem.message);
    if (code == 0)
        return fail(error, STATUS_UNAVAILABLE, "the server cannot reach the source: %s",
                    error->message);
    if (code == 403 && !fetch->copy->is_foreign)
        return fail(error, STATUS_DENIED,
                    "the source refuses: a read-only key cannot read payloads");
    if (code != 200) {
        bool is_of_entry = code >= 500 && (code < BAD_GATEWAY || code > GATEWAY_TIMEOUT);
        enum status status = is_of_entry ? STATUS_DAMAGED : STATUS_UNAVAILABLE;
        return fail(error, code == 404 ? STATUS_ABSENT : status,
                    "the source answers with status %ld for its entry %s", code, fetch->entry->id);
    }
    if (sent != STATUS_OK && !fetch->trailer.overflowed)
        return fail(error, STATUS_DAMAGED, "the transfer was cut: %s", error->message);
    return check_whole(fetch, reply, error);
}

static enum status fetch_by_id(const struct copy *copy, const struct copied_entry *entry,
                               const char *id, struct whole_save *save, struct error *error)
{
    struct buffer url = buffer_with_limit(SIZE_MAX);
    struct buffer key = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s/%s/%s", copy->url,
                  copy->is_foreign ? "download" : "management-api/export", id);
    buffer_format(&key, "X-Api-Key: %s", copy->key);

    char trailer_space[sizeof(struct checksum) + 1];
    struct fetch fetch = {copy,
                          entry,
                          save,
                          checksum_stream_open(),
                          buffer_over(trailer_space, sizeof trailer_space),
                          .status = STATUS_OK};
    const struct http_exchange exchange = {
        .method = copy->is_foreign ? "GET" : "POST",
        .url = url.data,
        .headers = (const char *const[]){key.data, NULL},
        .write_body = take_piece,
        .context = &fetch,
    };
    struct http_reply reply;
    enum status status = http_client_send(copy->client, &exchange, &reply, error);
    status = judge(&fetch, &reply, status, error);

    http_reply_free(&reply);
    checksum_stream_close(fetch.stream);
    buffer_free(&key);
    buffer_free(&url);
    return status;
}

enum status copy_fetch(const struct copy *copy, const struct copied_entry *entry,
                       struct whole_save *save, struct error *error)
{
    enum status status = fetch_by_id(copy, entry, entry->location, save, error);
    /* Older releases of github-actions-cache-server name a download by its entry. */
    if (status == STATUS_ABSENT && copy->is_foreign)
        status = fetch_by_id(copy, entry, entry->id, save, error);
    if (status != STATUS_OK)
        return status;
    status = whole_save_end(save, error);
    return status == STATUS_ABSENT ? STATUS_UNAVAILABLE : status;
}
