#include "store/azure/entra.h"

#include "base/text.h"

#define STORAGE_RESOURCE "https://storage.azure.com/"

/* Without an assertion, the application proves who it is with its secret. */
static enum status ask_authority(const struct entra *entra, const char *assertion,
                                 struct http_reply *reply, struct error *error)
{
    const struct settings *settings = entra->settings;
    if (!settings->azure_tenant_id || !settings->azure_client_id)
        return fail(error, STATUS_INVALID, "%s needs AZURE_TENANT_ID and AZURE_CLIENT_ID",
                    assertion ? "AZURE_FEDERATED_TOKEN_FILE" : "AZURE_CLIENT_SECRET");
    struct pair form[PAIRS_MAX] = {{"grant_type", "client_credentials"},
                                   {"scope", STORAGE_RESOURCE ".default"},
                                   {"client_id", settings->azure_client_id},
                                   {"client_secret", settings->azure_client_secret},
                                   {"client_assertion", assertion}};
    if (assertion)
        pairs_add(form, "client_assertion_type",
                  "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
    struct buffer url = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s/", settings->azure_authority_host);
    buffer_append_url_escaped(&url, settings->azure_tenant_id, "");
    buffer_append_text(&url, "/oauth2/v2.0/token");
    enum status status = credentials_post(entra->http, url.data, form, "Entra", reply, error);
    buffer_free(&url);
    return status;
}

/* The file is read each time, because it rotates. */
static enum status ask_as_workload(const struct entra *entra, struct http_reply *reply,
                                   struct error *error)
{
    struct buffer contents = buffer_with_limit(TOKEN_MAX_BYTES);
    const char *assertion = NULL;
    enum status status =
        token_file_read(entra->settings->azure_federated_token_file, "AZURE_FEDERATED_TOKEN_FILE",
                        &contents, &assertion, error);
    if (status == STATUS_OK)
        status = ask_authority(entra, assertion, reply, error);
    buffer_free(&contents);
    return status;
}

/* A service on this host that hands out the tokens of a managed identity. */
struct identity_service {
    const char *name;
    const char *url;
    const char *path;
    const char *version;
    struct pair header;
};

static enum status ask_identity_service(const struct entra *entra, struct identity_service service,
                                        struct http_reply *reply, struct error *error)
{
    const struct pair query[PAIRS_MAX] = {{"api-version", service.version},
                                          {"resource", STORAGE_RESOURCE},
                                          {"client_id", entra->settings->azure_client_id}};
    struct buffer url = buffer_with_limit(SIZE_MAX);
    struct buffer header = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s%s%c", service.url, service.path, strchr(service.url, '?') ? '&' : '?');
    buffer_append_query(&url, query);
    buffer_format(&header, "%s: %s", service.header.name, service.header.value);
    const char *headers[] = {header.data, NULL};
    struct http_exchange exchange = {
        .method = "GET", .url = url.data, .headers = headers, .without_proxy = true};
    enum status status = credentials_ask(entra->http, exchange, service.name, reply, error);
    buffer_free(&header);
    buffer_free(&url);
    return status;
}

static enum status ask_app_service(const struct entra *entra, struct http_reply *reply,
                                   struct error *error)
{
    const struct settings *settings = entra->settings;
    if (!settings->identity_header)
        return fail(error, STATUS_INVALID,
                    "IDENTITY_ENDPOINT needs IDENTITY_HEADER; Azure Arc is not supported");
    struct identity_service service = {.name = "IDENTITY_ENDPOINT",
                                       .url = settings->identity_endpoint,
                                       .path = "",
                                       .version = "2019-08-01",
                                       .header = {"X-IDENTITY-HEADER", settings->identity_header}};
    return ask_identity_service(entra, service, reply, error);
}

static enum status ask_metadata_service(const struct entra *entra, struct http_reply *reply,
                                        struct error *error)
{
    struct identity_service service = {.name = "the metadata service",
                                       .url = entra->settings->azure_pod_identity_authority_host,
                                       .path = "/metadata/identity/oauth2/token",
                                       .version = "2018-02-01",
                                       .header = {"Metadata", "true"}};
    enum status status = ask_identity_service(entra, service, reply, error);
    if (status == STATUS_OK)
        return STATUS_OK;
    /* It answers so while it is being updated. */
    if (reply->status == 404 || reply->status == 410)
        status = STATUS_UNAVAILABLE;
    return fail(error, status,
                "no credentials: set STORAGE_AZBLOB_CONNECTION_STRING or AZURE_CLIENT_SECRET, or "
                "give the server an identity (%s)",
                error->message);
}

static enum status ask(const struct entra *entra, struct http_reply *reply, struct error *error)
{
    if (entra->settings->azure_client_secret)
        return ask_authority(entra, NULL, reply, error);
    if (entra->settings->azure_federated_token_file)
        return ask_as_workload(entra, reply, error);
    if (entra->settings->identity_endpoint)
        return ask_app_service(entra, reply, error);
    return ask_metadata_service(entra, reply, error);
}

enum status entra_fetch(const struct entra *entra, struct credentials *credentials,
                        struct error *error)
{
    int64_t asked_ms = clock_now(entra->clock);
    struct http_reply reply = {0};
    enum status status = ask(entra, &reply, error);
    if (status == STATUS_OK)
        status = credentials_read_token(buffer_bytes(&reply.body), asked_ms, "Entra", credentials,
                                        error);
    http_reply_free(&reply);
    return status;
}
