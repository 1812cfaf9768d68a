#include "cli/local_server.h"

#include "base/crypto.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "engine/secrets.h"

#include <limits.h>
#include <openssl/pem.h>
#include <stdlib.h>

enum {
    TEXT_MAX_BYTES = 64 * KIB,
    ANSWER_MAX_BYTES = 64 * MIB,
    CLEANUP_PATIENCE_SECONDS = 24 * 3600,
};

static void append_origin(const struct settings *settings, int64_t port, struct buffer *url)
{
    const char *host = settings->host;
    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        host = "127.0.0.1";
    buffer_format(url, strchr(host, ':') ? "%s://[%s]:" : "%s://%s:",
                  settings->tls_cert_file ? "https" : "http", host);
    buffer_append_number(url, port);
}

void local_server_url(const struct settings *settings, struct buffer *url)
{
    append_origin(settings, settings->port, url);
}

enum status local_server_pin(const struct settings *settings, struct buffer *pin,
                             struct error *error)
{
    const char *certificate_path = settings->tls_cert_file;
    if (!certificate_path)
        return STATUS_OK;
    FILE *file = fopen(certificate_path, "re");
    if (!file)
        return fail_with_errno(error, "open TLS_CERT_FILE", certificate_path);
    X509 *certificate = PEM_read_X509(file, NULL, NULL, NULL);
    (void)fclose(file);
    uint8_t *key = NULL;
    int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    X509_free(certificate);
    if (size <= 0) {
        return fail(error, STATUS_INVALID, "TLS_CERT_FILE: %s holds no PEM certificate",
                    certificate_path);
    }
    struct digest digest = sha256((struct bytes){key, (size_t)size});
    OPENSSL_free(key);
    buffer_append_text(pin, "sha256//");
    buffer_append_base64(pin, BYTES_OF(digest), BASE64_STANDARD);
    return STATUS_OK;
}

static enum status send_to_port(const struct settings *settings, int64_t port, const char *prefix,
                                struct http_exchange exchange, struct http_reply *reply,
                                struct error *error)
{
    *reply = (struct http_reply){0};
    struct buffer pin = buffer_with_limit(SIZE_MAX);
    enum status status = local_server_pin(settings, &pin, error);
    if (status != STATUS_OK)
        return status;
    struct buffer url = buffer_with_limit(SIZE_MAX);
    append_origin(settings, port, &url);
    int origin_size = (int)url.size;
    buffer_format(&url, "%s%s", prefix, exchange.url);
    exchange.url = url.data;
    exchange.without_proxy = true;
    exchange.pinned_key = pin.data;

    struct http_client *client = http_client_open(1);
    status = http_client_send(client, &exchange, reply, error);
    if (status != STATUS_OK) {
        error_describe(error,
                       "no answer from %.*s (is the server running, with these settings?): %s",
                       origin_size, url.data, error->message);
    }
    http_client_close(client);
    buffer_free(&url);
    buffer_free(&pin);
    return status;
}

enum status local_server_send(const struct settings *settings, const struct http_exchange *exchange,
                              struct http_reply *reply, struct error *error)
{
    return send_to_port(settings, settings->port, "", *exchange, reply, error);
}

static enum status append_key(const struct settings *settings, struct buffer *header,
                              struct error *error)
{
    if (settings->management_api_key) {
        buffer_append_text(header, settings->management_api_key);
        return STATUS_OK;
    }
    char path[PATH_MAX];
    management_key_path(settings, path);
    if (file_read(path, header, error) != STATUS_OK) {
        return fail(
            error, STATUS_UNAUTHENTICATED,
            "%s. The server writes it when it starts. Run this in its folder, use sudo, or set its DATA_DIR or MANAGEMENT_API_KEY here",
            error->message);
    }
    text_trim(header->data);
    return STATUS_OK;
}

static enum status read_answer(const struct http_reply *reply, json_t **answer, struct error *error)
{
    json_t *document = json_loads(buffer_text(&reply->body), JSON_DECODE_ANY, NULL);
    const char *message = json_string_value(json_object_get(document, "message"));
    enum status status = STATUS_OK;
    if (reply->status == 400 && message) {
        status = fail(error, STATUS_INVALID, "%s", message);
    } else if (reply->status / 100 != 2) {
        status = fail(error, reply->status == 404 ? STATUS_ABSENT : STATUS_UNAVAILABLE,
                      "the server answers with status %ld: %s", reply->status,
                      message ? message : "are PORT and MANAGEMENT_PORT the server's?");
    } else if (answer && !document) {
        status = fail(error, STATUS_UNAVAILABLE, "the server's answer is not JSON");
    } else if (answer) {
        *answer = json_incref(document);
    }
    json_decref(document);
    return status;
}

enum status management_call(const struct settings *settings, const char *method, const char *path,
                            const json_t *body, json_t **answer, struct error *error)
{
    struct buffer key_header = buffer_with_limit(TEXT_MAX_BYTES);
    buffer_append_text(&key_header, "X-Api-Key: ");
    enum status status = append_key(settings, &key_header, error);

    char *body_text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    const char *headers[] = {key_header.data, "Content-Type: application/json", NULL};
    struct http_exchange exchange = {
        .method = method,
        .url = path,
        .headers = headers,
        .body = bytes_of_text(body_text ? body_text : ""),
        /* A sweep of a large store, or a read from a slow one, is silent for minutes. */
        .stall_seconds = text_after(path, "/cleanup") || text_after(path, "/verify") ||
                                 text_after(path, "/rules") || text_after(path, "/copy")
                             ? CLEANUP_PATIENCE_SECONDS
                             : 0,
        .reply_limit_bytes = ANSWER_MAX_BYTES,
    };
    struct http_reply reply = {0};
    if (status == STATUS_OK) {
        int64_t port = settings->management_port ? settings->management_port : settings->port;
        status = send_to_port(settings, port, "/management-api", exchange, &reply, error);
    }
    if (status == STATUS_OK)
        status = read_answer(&reply, answer, error);
    http_reply_free(&reply);
    free(body_text);
    buffer_free(&key_header);
    return status;
}

/* NULL if some text is not UTF-8. */
static json_t *describe_order(const struct token_request *order)
{
    json_t *read_refs = json_array();
    bool is_sound = !order->ref || text_is_valid(bytes_of_text(order->ref));
    for (size_t index = 0; index < order->read_ref_count; index++)
        is_sound &= json_array_append_new(read_refs, json_string(order->read_refs[index])) == 0;
    json_t *lifetime = order->lifetime_ms ? json_integer(order->lifetime_ms / SECOND_MS) : NULL;
    json_t *body =
        json_pack("{s:s, s:s*, s:o, s:b, s:o*}", "repository", order->repository, "ref", order->ref,
                  "readRefs", read_refs, "readOnly", order->read_only, "ttlSeconds", lifetime);
    if (!is_sound) {
        json_decref(body);
        return NULL;
    }
    return body;
}

enum status management_mint(const struct settings *settings, const struct token_request *order,
                            struct buffer *token, struct error *error)
{
    json_t *body = describe_order(order);
    if (!body)
        return fail(error, STATUS_INVALID, "the repository and the refs must be UTF-8");
    json_t *answer = NULL;
    enum status status = management_call(settings, "POST", "/tokens", body, &answer, error);
    const char *text = json_string_value(json_object_get(answer, "token"));
    if (text)
        buffer_append_text(token, text);
    else if (status == STATUS_OK)
        status = fail(error, STATUS_UNAVAILABLE, "the server's answer holds no token");
    json_decref(answer);
    json_decref(body);
    return status;
}
