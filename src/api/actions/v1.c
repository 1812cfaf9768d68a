/* Protocol v1: the REST API of GitHub Enterprise Server, Gitea and older clients. */
#include "api/actions/admission.h"
#include "api/actions/calls.h"
#include "api/actions/dropped_saves.h"
#include "api/json.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/text.h"
#include "http/range.h"

#include <inttypes.h>

struct listing {
    struct buffer *reply;
    size_t count;
};

static const char *query_or_empty(const struct request *request, const char *name)
{
    const char *value = request_query(request, name);
    return value ? value : "";
}

/* Leaves the object open. */
static void append_entry(struct buffer *reply, const char *key, const char *version,
                         const char *scope, int64_t created_at)
{
    char time[TIME_TEXT_BYTES];
    time_format(created_at, time);
    buffer_append_text(reply, "{\"cacheKey\":");
    buffer_append_json_string(reply, key);
    buffer_append_text(reply, ",\"cacheVersion\":");
    buffer_append_json_string(reply, version);
    buffer_append_text(reply, ",\"scope\":");
    buffer_append_json_string(reply, scope);
    buffer_append_text(reply, ",\"creationTime\":");
    buffer_append_json_string(reply, time);
}

static void split_keys(struct arena *arena, const char *list, struct lookup *lookup)
{
    lookup->key_count = 1;
    for (const char *comma = strchr(list, ','); comma; comma = strchr(comma + 1, ','))
        lookup->key_count++;

    const char **keys = arena_allocate(arena, lookup->key_count * sizeof *keys);
    char *rest = arena_text(arena, bytes_of_text(list));
    for (size_t index = 0; index < lookup->key_count; index++)
        keys[index] = strsep(&rest, ",");
    lookup->keys = keys;
}

static enum status look_up(struct request *request, struct error *error)
{
    struct lookup lookup = {.version = query_or_empty(request, "version")};
    split_keys(&request->arena, query_or_empty(request, "keys"), &lookup);
    struct hit hit;
    const char *url;
    enum status status = call_lookup(request, lookup, &hit, &url, error);
    if (status != STATUS_OK)
        return status;
    if (!url) {
        reply_with(request, HTTP_NO_CONTENT, NULL);
        return STATUS_OK;
    }

    append_entry(&request->reply, hit.key, lookup.version, hit.scope, hit.created_at);
    buffer_append_text(&request->reply, ",\"archiveLocation\":");
    buffer_append_json_string(&request->reply, url);
    buffer_append_text(&request->reply, "}");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return STATUS_OK;
}

static void list_entry(void *context, const char *key, const char *version, const char *scope,
                       int64_t created_at)
{
    struct listing *listing = context;
    buffer_append_text(listing->reply, listing->count++ > 0 ? "," : "");
    append_entry(listing->reply, key, version, scope, created_at);
    buffer_append_text(listing->reply, "}");
}

static enum status list(struct request *request, struct error *error)
{
    const char *prefix = query_or_empty(request, "key");
    request_note(request, LOG_TEXT("key", prefix));
    struct listing listing = {&request->reply, 0};
    buffer_append_text(&request->reply, "{\"artifactCaches\":[");
    const struct job *job;
    enum status status = admitted_job(request, &job, error);
    if (status == STATUS_OK)
        status =
            engine_list(services_of(request)->engine, job, prefix, list_entry, &listing, error);
    buffer_format(&request->reply, "],\"totalCount\":%zu}", listing.count);
    reply_with(request, HTTP_OK, JSON_TYPE);
    return status;
}

static enum status read_reservation(struct request *request, struct reservation *reservation,
                                    struct error *error)
{
    json_t *body;
    enum status status = json_read_object(buffer_bytes(&request->body), &body, error);
    if (status != STATUS_OK)
        return status;
    status = json_read_text(json_object_get(body, "key"), "key", &request->arena, &reservation->key,
                            error);
    if (status == STATUS_OK)
        status = json_read_text(json_object_get(body, "version"), "version", &request->arena,
                                &reservation->version, error);
    if (status == STATUS_OK)
        status = json_read_count(json_object_get(body, "cacheSize"), "cacheSize",
                                 &reservation->size, error);
    json_decref(body);
    return status;
}

static enum status reserve(struct request *request, struct error *error)
{
    struct reservation reservation = {.size = SIZE_UNKNOWN};
    struct reserved reserved;
    enum status status = read_reservation(request, &reservation, error);
    if (status == STATUS_OK)
        status = call_reserve(request, reservation, &reserved, error);
    if (status != STATUS_OK)
        return status;

    request_note(request, LOG_NUMBER("upload", reserved.cache_id));
    buffer_format(&request->reply, "{\"cacheId\":%" PRId64 "}", reserved.cache_id);
    reply_with(request, HTTP_CREATED, JSON_TYPE);
    return STATUS_OK;
}

static enum status read_cache_id(struct request *request, int64_t *number, bool *is_droppable,
                                 struct error *error)
{
    if (!parse_count(request->parameter, number))
        return fail(error, STATUS_INVALID, "the cache id must be a number, not \"%s\"",
                    request->parameter);
    request_note(request, LOG_NUMBER("upload", *number));
    *is_droppable = (*number & DROPPABLE_BIT) != 0;
    *number &= ~DROPPABLE_BIT;
    return STATUS_OK;
}

static enum status begin_chunk(struct request *request, struct error *error)
{
    const char *header = request_header(request, "Content-Range");
    struct block_call call = {.checksums = {.md5 = "Content-MD5"}};
    struct range range;
    enum status status = read_cache_id(request, &call.number, &call.is_droppable, error);
    if (status == STATUS_OK)
        status = content_range_parse(header ? header : "", &range, error);
    if (status != STATUS_OK)
        return status;

    call.target =
        (struct block_target){.kind = BLOCK_RANGE, .offset = range.offset, .size = range.length};
    return call_begin_block(request, call, error);
}

static enum status commit_chunk(struct request *request, struct error *error)
{
    reply_with(request, HTTP_NO_CONTENT, NULL);
    return call_commit_block(request, error);
}

static enum status read_size(const struct request *request, int64_t *size, struct error *error)
{
    json_t *body;
    enum status status = json_read_object(buffer_bytes(&request->body), &body, error);
    if (status != STATUS_OK)
        return status;
    *size = SIZE_UNKNOWN;
    status = json_read_count(json_object_get(body, "size"), "size", size, error);
    json_decref(body);
    if (status == STATUS_OK && *size == SIZE_UNKNOWN)
        return fail(error, STATUS_INVALID, "the body must give the payload's size");
    return status;
}

static enum status finalize(struct request *request, struct error *error)
{
    struct finalization finalization = {0};
    int64_t entry;
    enum status status =
        read_cache_id(request, &finalization.number, &finalization.is_droppable, error);
    if (status == STATUS_OK)
        status = read_size(request, &finalization.size, error);
    if (status == STATUS_OK)
        status = call_finalize(request, finalization, &entry, error);
    reply_with(request, HTTP_NO_CONTENT, NULL);
    return status;
}

static const struct route routes[] = {
    {"GET", "/cache", "v1 lookup", look_up, NULL},
    {"GET", "/caches", "v1 list", list, NULL},
    {"POST", "/caches", "v1 reserve", reserve, NULL},
    {"PATCH", "/caches/*", "v1 upload", commit_chunk, begin_chunk},
    {"POST", "/caches/*", "v1 finalize", finalize, NULL},
};

const struct route_table v1_routes = {
    .prefix = "/_apis/artifactcache",
    .served_anywhere = true,
    .guard = guard_cache_call,
    .refuse = refuse_in_v1_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
