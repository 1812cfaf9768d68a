/* Opens and closes the store over a bucket. */
#include "store/remote/remote.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/remote/backlog.h"
#include "store/remote/fetcher.h"

/* Buckets and proxies do not agree on what an empty, "." or ".." segment means. */
static bool has_odd_segment(const char *prefix)
{
    for (const char *segment = prefix; *segment; segment = strchr(segment, '/') + 1) {
        size_t dots = strspn(segment, ".");
        if (dots <= 2 && segment[dots] == '/')
            return true;
    }
    return false;
}

/* The prefix is kept with a slash at its end and none at its start. "/" means no prefix. */
static enum status read_prefix(struct remote *remote, const char *given, struct error *error)
{
    given += strspn(given, "/");
    size_t length = strlen(given);
    while (length > 0 && given[length - 1] == '/')
        length--;
    if (!text_format(remote->prefix, sizeof remote->prefix, "%.*s%s", (int)length, given,
                     length > 0 ? "/" : ""))
        return fail(error, STATUS_INVALID, "STORAGE_PREFIX is longer than %d bytes",
                    PREFIX_MAX_BYTES);
    if (has_odd_segment(remote->prefix))
        return fail(error, STATUS_INVALID, "STORAGE_PREFIX has an empty, . or .. segment");
    return STATUS_OK;
}

static enum status sign_url(struct store *store, struct location_id location, struct object object,
                            int64_t *lifetime_ms, struct buffer *url, struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    struct remote_name name = remote_name(remote, name_object(location, object.name).text);
    return remote->bucket->type->sign_url(remote->bucket, name.text, lifetime_ms, url, error);
}

static void close_store(struct store *store)
{
    struct remote *remote = (struct remote *)store;
    backlog_close(remote->backlog);
    thread_pool_close(remote->piece_threads);
    fetcher_close(remote->fetcher);
    spool_close(remote->spool);
    checks_close(remote->checks);
    tier_close(remote->tier);
    remote->bucket->type->close(remote->bucket);
    free(remote);
}

static const struct store_type remote_type = {
    .name = "bucket",
    .create = backlog_create_part,
    .read = remote_read,
    .check = remote_check,
    .join = remote_join,
    .remove_part = remote_remove_part,
    .remove = remote_remove,
    .walk = remote_walk,
    .read_marker = remote_read_marker,
    .write_marker = remote_write_marker,
    .close = close_store,
    .read_original = remote_read_original,
    .drop_copies = remote_drop_copies,
    .confirm = remote_confirm,
    .sign_url = sign_url,
};

enum status remote_open(const struct runtime *runtime, struct bucket *bucket, struct store **store,
                        struct error *error)
{
    struct remote *remote = allocate(sizeof *remote);
    remote->store = (struct store){&remote_type, runtime};
    remote->bucket = bucket;
    enum status status = read_prefix(remote, runtime->settings->storage_prefix, error);
    if (status == STATUS_OK)
        status = remote_probe(remote, error);
    if (status == STATUS_OK)
        status = tier_open(runtime, &remote->tier, error);
    if (status != STATUS_OK) {
        bucket->type->close(bucket);
        free(remote);
        return status;
    }
    if (bucket->type->advise)
        bucket->type->advise(bucket, remote->prefix);
    remote->fetcher = fetcher_open(remote);
    remote->piece_threads = thread_pool_open("bucket-piece", REMOTE_POOL_THREADS);
    remote->spool = spool_open();
    remote->backlog = backlog_open(remote);
    remote->checks = checks_open();
    *store = &remote->store;
    return STATUS_OK;
}
