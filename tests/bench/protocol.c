#include "protocol.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "keys.h"

#define V1_ROOT "_apis/artifactcache/"
#define TWIRP_ROOT "twirp/github.actions.results.api.v1.CacheService/"
#define VERSION "5e1f0c9a7b3d48e2a6c4f8091d2b3e7c5a9f6d0e8b1c4a73925d6e0f8a7b3c41"

/* Protobuf tags: a field's number, then its wire type. */
enum {
    TAG_OK = 1 << 3,
    TAG_KEY = 2 << 3 | 2,
    TAG_URL = 2 << 3 | 2,
    TAG_SIZE = 3 << 3,
    TAG_RESTORE_KEY = 3 << 3 | 2,
    TAG_RESERVE_VERSION = 3 << 3 | 2,
    TAG_VERSION = 4 << 3 | 2,
};

static const struct {
    const char *name;
    const char *twirp_method;
    const char *url_member;
} steps[STEP_COUNT] = {
    [STEP_RESERVE] = {"reserve", "CreateCacheEntry", "\"signed_upload_url\""},
    [STEP_SEND] = {"send", NULL, NULL},
    [STEP_LIST] = {"list", NULL, NULL},
    [STEP_FINALIZE] = {"finalize", "FinalizeCacheEntryUpload", NULL},
    [STEP_LOOKUP] = {"lookup", "GetCacheEntryDownloadURL", "\"signed_download_url\""},
    [STEP_FETCH] = {"fetch", NULL, NULL},
};

const char *protocol_step_name(enum step step)
{
    return steps[step].name;
}

struct piece {
    uint64_t first;
    uint64_t length;
};

static struct piece piece_of(const struct plan *plan, uint64_t piece_bytes, uint64_t index)
{
    uint64_t first = index * piece_bytes;
    uint64_t rest = plan->payload_bytes - first;
    return (struct piece){first, piece_bytes > 0 && piece_bytes < rest ? piece_bytes : rest};
}

/* Appends the keys from number `first` up to `end`, with `separator` between them. */
static void append_keys(struct buffer *text, const struct plan *plan, uint64_t operation,
                        size_t first, size_t end, const char *separator)
{
    for (size_t index = first; index < end; index++) {
        struct key key;
        key_make(&key, plan, index, operation);
        buffer_append_text(text, index > first ? separator : "");
        buffer_append(text, key.text, key.length);
    }
}

static void write_json(const struct plan *plan, struct operation *operation, enum step step)
{
    struct buffer *body = &operation->body;
    buffer_append_text(body, "{\"key\":\"");
    append_keys(body, plan, operation->number, 0, 1, "");
    if (step == STEP_LOOKUP && plan->key_count > 1) {
        buffer_append_text(body, "\",\"restore_keys\":[\"");
        append_keys(body, plan, operation->number, 1, plan->key_count, "\",\"");
        buffer_append_text(body, "\"]");
    } else if (step == STEP_FINALIZE) {
        buffer_format(body, "\",\"size_bytes\":\"%" PRIu64 "\"", plan->payload_bytes);
    } else {
        buffer_append_text(body, "\"");
    }
    buffer_append_text(body, ",\"version\":\"" VERSION "\"}");
}

static void append_varint(struct buffer *body, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)(value > 127 ? value | 128 : value);
        buffer_append(body, &byte, 1);
    } while (value >>= 7);
}

static void append_field(struct buffer *body, unsigned tag, const char *text)
{
    append_varint(body, tag);
    append_varint(body, strlen(text));
    buffer_append_text(body, text);
}

static void write_protobuf(const struct plan *plan, struct operation *operation, enum step step)
{
    struct buffer *body = &operation->body;
    for (size_t index = 0; index < (step == STEP_LOOKUP ? plan->key_count : 1); index++) {
        struct key key;
        key_make(&key, plan, index, operation->number);
        append_field(body, index == 0 ? TAG_KEY : TAG_RESTORE_KEY, key.text);
    }
    if (step == STEP_FINALIZE) {
        append_varint(body, TAG_SIZE);
        append_varint(body, plan->payload_bytes);
    }
    append_field(body, step == STEP_RESERVE ? TAG_RESERVE_VERSION : TAG_VERSION, VERSION);
}

static void end_api_target(const struct plan *plan, struct connection *connection, const char *type)
{
    connection_end_target(connection);
    buffer_format(&connection->request,
                  "Authorization: Bearer %s\r\nContent-Type: application/%s\r\n", plan->token,
                  type);
}

static void call_twirp(const struct plan *plan, struct operation *operation, enum step step,
                       struct connection *connection)
{
    bool json = plan->protocol == PROTOCOL_JSON;
    (json ? write_json : write_protobuf)(plan, operation, step);
    connection_begin(connection, "POST", plan->url);
    buffer_append_text(&connection->request, TWIRP_ROOT);
    buffer_append_text(&connection->request, steps[step].twirp_method);
    end_api_target(plan, connection, json ? "json" : "protobuf");
    connection_send(connection, operation->body.data, operation->body.size);
}

static void call_v1(const struct plan *plan, struct operation *operation, enum step step,
                    struct connection *connection)
{
    if (step == STEP_LOOKUP) {
        connection_begin(connection, "GET", plan->url);
        buffer_append_text(&connection->request, V1_ROOT "cache?keys=");
        append_keys(&connection->request, plan, operation->number, 0, plan->key_count, "%2C");
        buffer_append_text(&connection->request, "&version=" VERSION);
    } else if (step == STEP_RESERVE) {
        connection_begin(connection, "POST", plan->url);
        buffer_append_text(&connection->request, V1_ROOT "caches");
        write_json(plan, operation, step);
    } else {
        connection_begin(connection, "POST", operation->url.data);
        buffer_format(&operation->body, "{\"size\":%" PRIu64 "}", plan->payload_bytes);
    }
    end_api_target(plan, connection, "json");
    connection_send(connection, operation->body.data, operation->body.size);
}

/* A WebDAV server gives out no URLs: there the key is the path. */
static void begin_transfer(const struct plan *plan, const struct operation *operation,
                           const char *method, struct connection *connection)
{
    bool webdav = plan->protocol == PROTOCOL_WEBDAV;
    connection_begin(connection, method, webdav ? plan->url : operation->url.data);
    if (webdav)
        append_keys(&connection->request, plan, operation->number, 0, 1, "");
}

static void patch_chunk(const struct plan *plan, const struct operation *operation, uint64_t index,
                        struct connection *connection)
{
    struct piece chunk = piece_of(plan, plan->block_bytes, index);
    begin_transfer(plan, operation, "PATCH", connection);
    end_api_target(plan, connection, "octet-stream");
    buffer_format(&connection->request, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/*\r\n",
                  chunk.first, chunk.first + chunk.length - 1);
    connection_send(connection, NULL, chunk.length);
}

/* Blocks that are sent at once have the toolkit's ids, which end in the index. Others have opaque
 * ones. Both are base64 that needs no escaping. */
static void append_block_id(const struct plan *plan, uint64_t index, struct buffer *text)
{
    char id[64];
    if (plan->streams == 1) {
        buffer_format(text, "%064" PRIu64, index);
        return;
    }
    text_format(id, sizeof id, "0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f%012" PRIu64, index);
    buffer_append_base64(text, bytes_of_text(id), BASE64_STANDARD);
}

static void put_block(const struct plan *plan, const struct operation *operation, uint64_t index,
                      struct connection *connection)
{
    begin_transfer(plan, operation, "PUT", connection);
    if (plan->block_bytes > 0) {
        buffer_append_text(&connection->request,
                           plan->protocol == PROTOCOL_WEBDAV ? "." : "&comp=block&blockid=");
        append_block_id(plan, index, &connection->request);
    }
    connection_end_target(connection);
    if (plan->block_bytes == 0)
        buffer_append_text(&connection->request, "x-ms-blob-type: BlockBlob\r\n");
    connection_send(connection, NULL, piece_of(plan, plan->block_bytes, index).length);
}

static void put_block_list(const struct plan *plan, struct operation *operation,
                           struct connection *connection)
{
    buffer_append_text(&operation->body, "<BlockList>");
    for (uint64_t index = 0; index < plan_requests(plan, STEP_SEND); index++) {
        buffer_append_text(&operation->body, "<Latest>");
        append_block_id(plan, index, &operation->body);
        buffer_append_text(&operation->body, "</Latest>");
    }
    buffer_append_text(&operation->body, "</BlockList>");
    begin_transfer(plan, operation, "PUT", connection);
    buffer_append_text(&connection->request, "&comp=blocklist");
    connection_end_target(connection);
    connection_send(connection, operation->body.data, operation->body.size);
}

static void get_range(const struct plan *plan, const struct operation *operation, uint64_t index,
                      struct connection *connection)
{
    struct piece range = piece_of(plan, plan->range_bytes, index);
    begin_transfer(plan, operation, "GET", connection);
    connection_end_target(connection);
    if (plan->range_bytes > 0)
        buffer_format(&connection->request, "Range: bytes=%" PRIu64 "-%" PRIu64 "\r\n", range.first,
                      range.first + range.length - 1);
    connection_send(connection, NULL, 0);
}

static void call_as_tool(const struct plan *plan, const struct operation *operation, enum step step,
                         struct connection *connection)
{
    connection_begin(connection, step == STEP_SEND ? "PUT" : "GET", plan->url);
    buffer_append_text(&connection->request, "tools/http/");
    append_keys(&connection->request, plan, operation->number, 0, 1, "");
    end_api_target(plan, connection, "octet-stream");
    if (plan->reconnects)
        buffer_append_text(&connection->request, "Connection: close\r\n");
    connection_send(connection, NULL, step == STEP_SEND ? plan->payload_bytes : 0);
}

void protocol_ask(const struct plan *plan, struct operation *operation, enum step step,
                  uint64_t index, struct connection *connection)
{
    bool v1 = plan->protocol == PROTOCOL_V1;
    buffer_clear(&operation->body);
    if (plan->protocol == PROTOCOL_TOOL)
        call_as_tool(plan, operation, step, connection);
    else if (step == STEP_SEND)
        (v1 ? patch_chunk : put_block)(plan, operation, index, connection);
    else if (step == STEP_LIST)
        put_block_list(plan, operation, connection);
    else if (step == STEP_FETCH)
        get_range(plan, operation, index, connection);
    else
        (v1 ? call_v1 : call_twirp)(plan, operation, step, connection);
}

/* The value of a member whose quoted name occurs once in a reply; "" if it is not there. */
static const char *json_value(const struct reply *reply, const char *quoted_name)
{
    const char *name = strstr(reply->body, quoted_name);
    if (!name)
        return "";
    name += strlen(quoted_name);
    return name + strspn(name, ": \t\r\n");
}

static bool read_json_url(const struct reply *reply, const char *quoted_name, struct buffer *url)
{
    const char *value = json_value(reply, quoted_name);
    if (*value++ == '"')
        buffer_append(url, value, (size_t)(strchrnul(value, '"') - value));
    return url->size > 0;
}

/* Expects the fields in the order of their numbers, and a URL of less than 16 KiB. */
static bool read_protobuf(const struct reply *reply, enum step step, struct buffer *url)
{
    const uint8_t *bytes = (const uint8_t *)reply->body;
    if (reply->body_kept < 2 || bytes[0] != TAG_OK || bytes[1] != 1)
        return false;
    if (step == STEP_FINALIZE)
        return true;
    if (reply->body_kept < 5 || bytes[2] != TAG_URL)
        return false;
    size_t start = bytes[3] < 128 ? 4 : 5;
    size_t length = bytes[3] < 128 ? bytes[3] : (bytes[3] & 127U) | (size_t)bytes[4] << 7;
    if (start + length <= reply->body_kept)
        buffer_append(url, bytes + start, length);
    return url->size > 0;
}

static bool read_v1(const struct plan *plan, enum step step, const struct reply *reply,
                    struct buffer *url)
{
    if (step == STEP_FINALIZE)
        return reply->status == 204;
    if (step == STEP_LOOKUP)
        return reply->status == 200 && read_json_url(reply, "\"archiveLocation\"", url);
    uint64_t upload = strtoull(json_value(reply, "\"cacheId\""), NULL, 10);
    buffer_format(url, "%s" V1_ROOT "caches/%" PRIu64, plan->url, upload);
    return reply->status == 201 && upload > 0;
}

/* Whether an API call said yes. Any URL that came with it is left in `url`. */
static bool read_answer(const struct plan *plan, enum step step, const struct reply *reply,
                        struct buffer *url)
{
    buffer_clear(url);
    if (plan->protocol == PROTOCOL_V1)
        return read_v1(plan, step, reply, url);
    if (reply->status != 200)
        return false;
    if (plan->protocol == PROTOCOL_PROTOBUF)
        return read_protobuf(reply, step, url);
    return *json_value(reply, "\"ok\"") == 't' &&
           (step == STEP_FINALIZE || read_json_url(reply, steps[step].url_member, url));
}

static void require(bool right, enum step step, const char *fault, const struct reply *reply)
{
    if (!right)
        errx(EXIT_FAILURE, "%s: %s: status %d, %" PRIu64 " bytes %.300s", steps[step].name, fault,
             reply->status, reply->body_length, reply->status >= 300 ? reply->body : "");
}

static bool accept_lookup(const struct plan *plan, const struct reply *reply, struct buffer *url)
{
    bool hit = read_answer(plan, STEP_LOOKUP, reply, url);
    int miss_status = plan->protocol == PROTOCOL_V1 ? 204 : 200;
    require(hit || reply->status == miss_status, STEP_LOOKUP, "failed", reply);
    require(plan->expectation != (hit ? EXPECT_MISS : EXPECT_HIT), STEP_LOOKUP,
            hit ? "an unexpected hit" : "an unexpected miss", reply);
    return hit;
}

bool protocol_accept(const struct plan *plan, struct operation *operation, enum step step,
                     uint64_t index, const struct reply *reply)
{
    if (step == STEP_LOOKUP)
        return accept_lookup(plan, reply, &operation->url);
    if (step == STEP_RESERVE && reply->status == 409 && plan->expectation == EXPECT_EITHER)
        return false;

    if (step == STEP_FETCH) {
        require(reply->status == (plan->range_bytes > 0 ? 206 : 200), step, "failed", reply);
        require(reply->body_length == piece_of(plan, plan->range_bytes, index).length, step,
                "the wrong size", reply);
    } else if (plan->protocol == PROTOCOL_TOOL) {
        require(reply->status / 100 == 2, step, "failed", reply);
    } else if (step == STEP_SEND || step == STEP_LIST) {
        require(reply->status == (plan->protocol == PROTOCOL_V1 ? 204 : 201), step, "failed",
                reply);
    } else {
        require(read_answer(plan, step, reply, &operation->url), step, "failed", reply);
    }
    return true;
}
