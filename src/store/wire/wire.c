/* What the clients build on wire_call. Only `stat` decides that an object is absent. */
#include "store/wire/wire.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    CREDENTIAL_CONNECTIONS = 16,
    DELETERS = 16,
    BUCKET_NAME_MAX_BYTES = 255,
    /* A read whose attempts stall runs out of time before it has made this many. */
    EMPTY_REPLIES_OF_DAMAGE = 8,
};

#define CHECK_TIMEOUT_MS (30 * SECOND_MS)
#define ADVICE_TIMEOUT_MS (5 * SECOND_MS)

static bool is_bucket_name(const char *name)
{
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr("-._:", *letter))
            return false;
    return isalnum((unsigned char)*name) && strlen(name) <= BUCKET_NAME_MAX_BYTES;
}

enum status wire_open(struct wire *wire, const struct runtime *runtime, const char *bucket_name,
                      credential_fetcher *fetch, struct error *error)
{
    wire->bucket_name = bucket_name;
    wire->log = runtime->log;
    wire->http = http_client_open(BUCKET_CONNECTIONS);
    wire->credential_http = http_client_open(CREDENTIAL_CONNECTIONS);
    wire->credentials = credential_cache_open(fetch, wire, &wire->clock, wire->log);
    wire->deleters = thread_pool_open("bucket-delete", DELETERS);
    if (is_bucket_name(bucket_name))
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "'%s' is not the name of a bucket: give no scheme, and put any folder in "
                "STORAGE_PREFIX",
                bucket_name);
}

void wire_close(struct wire *wire)
{
    thread_pool_close(wire->deleters);
    credential_cache_close(wire->credentials);
    http_client_close(wire->credential_http);
    http_client_close(wire->http);
}

enum status wire_check(struct wire *wire, const char *name, int64_t size, struct error *error)
{
    return bucket_check(&wire->bucket, name, size, CHECK_TIMEOUT_MS, error);
}

struct http_reply wire_ask_briefly(struct wire *wire, struct call call)
{
    struct answer answer;
    struct error ignored;
    call.deadline_ms = monotonic_ms() + ADVICE_TIMEOUT_MS;
    if (wire_call(wire, &call, &answer, &ignored) != STATUS_OK)
        buffer_clear(&answer.reply.body);
    return answer.reply;
}

/* Whether a failed read shows that the object ends too early, as opposed to an outage. */
static bool came_up_short(const struct ranged_read *download, const struct http_reply *reply)
{
    struct served_range served;
    return download->empty_replies >= EMPTY_REPLIES_OF_DAMAGE || reply->status == 416 ||
           (served_range_parse(http_reply_header(reply, "content-range"), &served) &&
            served.size < download->range.object_size);
}

enum status wire_download(struct wire *wire, struct call call, struct bucket_range range,
                          struct bucket_sink sink, struct error *error)
{
    struct ranged_read download = {.range = range, .sink = sink};
    struct answer answer;
    call.name = range.name;
    call.download = &download;
    enum status status = wire_call(wire, &call, &answer, error);
    long code = answer.reply.status;
    bool is_short = came_up_short(&download, &answer.reply);
    http_reply_free(&answer.reply);
    bool may_be_absent = is_short || code == 404 || (code / 100 == 2 && download.received == 0);
    if (status == STATUS_OK || !may_be_absent)
        return status;

    struct error absence;
    enum status checked = wire_check(wire, range.name, range.object_size, &absence);
    if (checked == STATUS_ABSENT)
        return fail(error, STATUS_ABSENT, "%s", absence.message);
    if (checked == STATUS_OK && is_short)
        return fail(error, STATUS_DAMAGED,
                    "%s should have %" PRId64 " bytes, but reading it stops at byte %" PRId64,
                    range.name, range.object_size, range.offset + download.received);
    return status;
}

enum status wire_list(struct wire *wire, struct call call, const char *token_parameter,
                      page_reader *read_page, bucket_visitor *visit, void *context,
                      struct error *error)
{
    struct page page = {0};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !page.is_last) {
        struct call one = call;
        struct answer answer;
        pairs_add(one.query, token_parameter, *page.token ? page.token : NULL);
        status = wire_call(wire, &one, &answer, error);
        if (status == STATUS_OK)
            status = read_page(buffer_bytes(&answer.reply.body), visit, context, &page, error);
        http_reply_free(&answer.reply);
    }
    return status;
}

struct removal {
    struct wire *wire;
    const char *right;
    const char *const *names;
    atomic_bool removed_any;
};

static enum status remove_one(void *context, size_t index, struct error *error)
{
    struct removal *removal = context;
    struct call call = {.method = "DELETE", .name = removal->names[index], .right = removal->right};
    struct answer answer;
    enum status status = wire_call(removal->wire, &call, &answer, error);
    if (status == STATUS_OK)
        removal->removed_any = true;
    else if (removal->wire->type->found_nothing(&answer))
        status = STATUS_OK;
    http_reply_free(&answer.reply);
    return status;
}

enum status wire_remove_each(struct wire *wire, const char *right, const char *const *names,
                             size_t count, bool *removed_any, struct error *error)
{
    struct removal removal = {.wire = wire, .right = right, .names = names};
    struct parallel_loop loop = {remove_one, &removal, count, DELETERS};
    enum status status = thread_pool_run(wire->deleters, loop, error);
    if (removed_any)
        *removed_any = removal.removed_any;
    return status;
}

void wire_note_failed_copy(struct wire *wire, long status)
{
    /* S3 reports some refusals inside a 200. */
    static const long lasting[] = {200, 400, 401, 403, 405, 413, 501};
    for (size_t index = 0; index < COUNT_OF(lasting); index++)
        if (status == lasting[index])
            wire->lacks_copy = true;
}
