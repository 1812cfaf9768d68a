/* A handle keeps its connections between exchanges, and none of its options. A reply's headers are
 * kept as "Name:value", each ended by a NUL. */
#include "base/http_client.h"

#include "base/authorities.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/process.h"
#include "base/text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

enum {
    CONNECT_TIMEOUT_SECONDS = 10,
    STALL_SECONDS = 60,
    REPLY_HEADERS_MAX_BYTES = 64 * KIB,
    TRANSFER_BUFFER_BYTES = 256 * KIB,
};

struct http_client {
    struct pool *handles;
    struct authorities *authorities;
};

struct transfer {
    CURL *handle;
    const struct http_exchange *exchange;
    struct http_reply *reply;
    int64_t body_size;
    int64_t position;
    int64_t moved_bytes; /* either way */
    int64_t moved_ms;
    bool has_stalled;
    char failure[CURL_ERROR_SIZE];
};

static enum status create_handle(void *context, void **handle, struct error *error)
{
    (void)context;
    *handle = curl_easy_init();
    return *handle ? STATUS_OK : fail(error, STATUS_UNAVAILABLE, "cannot start libcurl");
}

struct http_client *http_client_open(size_t connections)
{
    static const struct pool_type handle_type = {create_handle, curl_easy_cleanup};
    struct http_client *client = allocate(sizeof *client);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    client->handles = pool_open(&handle_type, NULL, pool_size_within_descriptor_limit(connections));
    client->authorities = authorities_open();
    return client;
}

void http_client_close(struct http_client *client)
{
    if (client) {
        pool_close(client->handles);
        authorities_close(client->authorities);
        curl_global_cleanup();
        free(client);
    }
}

static size_t give_body(char *data, size_t unit, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_exchange *exchange = transfer->exchange;
    size_t left = (size_t)(transfer->body_size - transfer->position);
    size_t wanted = unit * count < left ? unit * count : left;
    if (wanted == 0)
        return 0;
    int64_t given = (int64_t)wanted;
    if (exchange->read_body)
        given = exchange->read_body(exchange->context, transfer->position, data, wanted);
    else
        memcpy(data, (const char *)exchange->body.data + transfer->position, wanted);
    if (given <= 0)
        return CURL_READFUNC_ABORT;
    transfer->position += given;
    return (size_t)given;
}

/* libcurl starts over when it finds that the peer had closed a kept connection. */
static int seek_body(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;
    transfer->position = offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static size_t take_header(char *line, size_t unit, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct buffer *headers = &transfer->reply->headers;
    size_t size = unit * count;
    if (size > 5 && memcmp(line, "HTTP/", 5) == 0)
        buffer_clear(headers);
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    while (size > 0 && isspace((uint8_t)line[size - 1]))
        size--;
    if (memchr(line, ':', size)) {
        buffer_append(headers, line, size);
        buffer_append(headers, "", 1);
    }
    return headers->overflowed ? 0 : unit * count;
}

static size_t take_body(char *data, size_t unit, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_exchange *exchange = transfer->exchange;
    struct bytes piece = {data, unit * count};
    if (exchange->write_body && transfer->reply->status / 100 == 2)
        return exchange->write_body(exchange->context, piece) ? piece.size : 0;
    buffer_append(&transfer->reply->body, piece.data, piece.size);
    return transfer->reply->body.overflowed ? 0 : piece.size;
}

/* libcurl's own limit on speed is an average, which notices a stall five seconds late. */
static int watch_for_stall(void *context, curl_off_t to_receive, curl_off_t received,
                           curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    struct transfer *transfer = context;
    int64_t now_ms = monotonic_ms();
    if (received + sent != transfer->moved_bytes) {
        transfer->moved_bytes = received + sent;
        transfer->moved_ms = now_ms;
    }
    int seconds = transfer->exchange->stall_seconds;
    transfer->has_stalled =
        now_ms - transfer->moved_ms >= (seconds ? seconds : STALL_SECONDS) * SECOND_MS;
    return transfer->has_stalled;
}

static void set_connection(CURL *handle, const struct http_client *client,
                           const struct http_exchange *exchange)
{
    curl_easy_setopt(handle, CURLOPT_URL, exchange->url);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    /* Transfers are faster over HTTP/1.1, and each has a connection to itself anyway. */
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "actions-cached/" PRODUCT_VERSION);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)exchange->timeout_ms);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (exchange->without_proxy)
        curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
    if (exchange->pinned_key) {
        curl_easy_setopt(handle, CURLOPT_PINNEDPUBLICKEY, exchange->pinned_key);
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    } else {
        authorities_apply(client->authorities, handle);
    }
}

static void set_request(struct transfer *transfer)
{
    CURL *handle = transfer->handle;
    const char *method = transfer->exchange->method;
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method);
    if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
    } else if (transfer->body_size > 0 || strcmp(method, "POST") == 0 ||
               strcmp(method, "PUT") == 0 || strcmp(method, "PATCH") == 0) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)transfer->body_size);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, give_body);
        curl_easy_setopt(handle, CURLOPT_READDATA, transfer);
        curl_easy_setopt(handle, CURLOPT_SEEKFUNCTION, seek_body);
        curl_easy_setopt(handle, CURLOPT_SEEKDATA, transfer);
    }
    if (transfer->exchange->read_body)
        curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
}

static void set_reply(struct transfer *transfer)
{
    CURL *handle = transfer->handle;
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->failure);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, watch_for_stall);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    if (transfer->exchange->write_body)
        curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
}

static struct curl_slist *list_headers(const char *const *headers)
{
    /* Waiting for 100 Continue would cost a round trip. */
    struct curl_slist *list = curl_slist_append(NULL, "Expect:");
    for (; list && headers && *headers; headers++)
        list = curl_slist_append(list, *headers);
    REQUIRE(list);
    return list;
}

static enum status describe_failure(const struct transfer *transfer, CURLcode result,
                                    struct error *error)
{
    const char *reason = transfer->failure[0] ? transfer->failure : curl_easy_strerror(result);
    if (transfer->reply->body.overflowed || transfer->reply->headers.overflowed)
        reason = "the reply is too large";
    else if (transfer->has_stalled)
        reason = "the peer fell silent";
    else if (result == CURLE_SSL_CACERT_BADFILE)
        reason =
            "cannot read the trusted authorities: install ca-certificates, or check CURL_CA_BUNDLE, SSL_CERT_FILE and AWS_CA_BUNDLE";
    CURLU *url = curl_url();
    char *host = NULL;
    if (curl_url_set(url, CURLUPART_URL, transfer->exchange->url, 0) == CURLUE_OK)
        curl_url_get(url, CURLUPART_HOST, &host, 0);
    error_describe(error, "%s to %s: %s", transfer->exchange->method,
                   host ? host : "a malformed address", reason);
    curl_free(host);
    curl_url_cleanup(url);
    return STATUS_UNAVAILABLE;
}

enum status http_client_send(struct http_client *client, const struct http_exchange *exchange,
                             struct http_reply *reply, struct error *error)
{
    *reply = (struct http_reply){
        .headers = buffer_with_limit(REPLY_HEADERS_MAX_BYTES),
        .body = buffer_with_limit(exchange->reply_limit_bytes ? exchange->reply_limit_bytes : MIB),
    };
    struct transfer transfer = {
        .exchange = exchange,
        .reply = reply,
        .body_size = exchange->read_body ? exchange->body_size : (int64_t)exchange->body.size,
    };
    enum status status = pool_borrow(client->handles, &transfer.handle, error);
    if (status != STATUS_OK)
        return status;
    struct curl_slist *headers = list_headers(exchange->headers);
    curl_easy_setopt(transfer.handle, CURLOPT_HTTPHEADER, headers);
    set_connection(transfer.handle, client, exchange);
    set_request(&transfer);
    set_reply(&transfer);

    transfer.moved_ms = monotonic_ms();
    CURLcode result = curl_easy_perform(transfer.handle);
    curl_easy_reset(transfer.handle);
    pool_return(client->handles, transfer.handle);
    curl_slist_free_all(headers);
    return result == CURLE_OK ? STATUS_OK : describe_failure(&transfer, result, error);
}

const char *http_reply_header(const struct http_reply *reply, const char *name)
{
    size_t size = strlen(name);
    const char *line = buffer_text(&reply->headers);
    for (const char *end = line + reply->headers.size; line < end; line += strlen(line) + 1) {
        if (strncasecmp(line, name, size) == 0 && line[size] == ':') {
            const char *value = line + size + 1;
            return value + strspn(value, " \t");
        }
    }
    return NULL;
}

void http_reply_free(struct http_reply *reply)
{
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
}
