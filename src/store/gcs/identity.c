#include "store/gcs/identity.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/gcs/resources.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <stdlib.h>

/* Also the audience of an assertion, wherever it is sent. */
#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"
#define STORAGE_SCOPE "https://www.googleapis.com/auth/devstorage.read_write"
#define IAM_TIMEOUT_MS (2 * SECOND_MS)
/* So that lookups do not each wait for a refusal. */
#define IAM_PAUSE_MS MINUTE_MS

enum {
    KEY_FILE_MAX_BYTES = 64 * KIB,
    ASSERTION_SECONDS = 3600,
};

static EVP_PKEY *read_private_key(const char *pem)
{
    BIO *stream = BIO_new_mem_buf(pem, -1);
    /* With an empty passphrase, OpenSSL asks nobody for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(stream, NULL, NULL, (char[]){""});
    BIO_free(stream);
    return key;
}

static enum status read_key(struct google_identity *identity, struct bytes contents,
                            struct error *error)
{
    const char *type;
    const char *pem;
    identity->key_file = json_loadb(contents.data, contents.size, 0, NULL);
    identity->token_url = GOOGLE_TOKEN_URL;
    if (json_unpack(identity->key_file, "{s:s}", "type", &type) != 0)
        return fail(error, STATUS_INVALID, "the file is not a JSON key");
    if (strcmp(type, "service_account") != 0)
        return fail(error, STATUS_INVALID, "the key's type is %s, not service_account", type);
    if (json_unpack(identity->key_file, "{s:s, s:s, s?s}", "client_email", &identity->email,
                    "private_key", &pem, "token_uri", &identity->token_url) != 0)
        return fail(error, STATUS_INVALID, "the key lacks its client_email or private_key");
    identity->key = read_private_key(pem);
    if (!identity->key || !EVP_PKEY_is_a(identity->key, "RSA"))
        return fail(error, STATUS_INVALID, "its private_key is not an RSA key in PEM form");
    return STATUS_OK;
}

static enum status load_key(struct google_identity *identity, const char *path, const char *setting,
                            struct error *error)
{
    /* A message about such a path would print the key. */
    if (strstr(path, "PRIVATE KEY") || strlen(path) > KIB)
        return fail(error, STATUS_INVALID, "%s takes the path of a key file, not the key", setting);
    struct buffer contents = buffer_with_limit(KEY_FILE_MAX_BYTES);
    enum status status = file_read(path, &contents, error);
    if (status == STATUS_OK)
        status = read_key(identity, buffer_bytes(&contents), error);
    buffer_free(&contents);
    return status == STATUS_OK ? STATUS_OK
                               : fail(error, STATUS_INVALID, "%s: %s", setting, error->message);
}

enum status google_identity_open(struct google_identity *identity, const struct settings *settings,
                                 bool is_emulator, struct error *error)
{
    if (settings->storage_gcs_service_account_key)
        return load_key(identity, settings->storage_gcs_service_account_key,
                        "STORAGE_GCS_SERVICE_ACCOUNT_KEY", error);
    if (settings->google_application_credentials)
        return load_key(identity, settings->google_application_credentials,
                        "GOOGLE_APPLICATION_CREDENTIALS", error);
    if (is_emulator && !settings->given[SETTING_GCE_METADATA_HOST])
        return STATUS_OK;
    identity->metadata_host = settings->gce_metadata_host;
    /* A token that is meant for an emulator is not sent on to Google. */
    if (settings->enable_direct_downloads &&
        (!is_emulator || settings->given[SETTING_STORAGE_GCS_IAM_ENDPOINT]))
        identity->iam_endpoint = settings->storage_gcs_iam_endpoint;
    return STATUS_OK;
}

void google_identity_close(struct google_identity *identity)
{
    EVP_PKEY_free(identity->key);
    json_decref(identity->key_file);
}

static enum status sign_with_key(EVP_PKEY *key, struct bytes text, struct buffer *signature,
                                 struct error *error)
{
    size_t size = (size_t)EVP_PKEY_get_size(key);
    uint8_t *bytes = allocate(size);
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    bool is_signed = signer && EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) == 1 &&
                     EVP_DigestSign(signer, bytes, &size, text.data, text.size) == 1;
    if (is_signed)
        buffer_append(signature, bytes, size);
    EVP_MD_CTX_free(signer);
    free(bytes);
    return is_signed ? STATUS_OK
                     : fail(error, STATUS_CONFLICT, "the service account's key cannot sign");
}

/* Appends a JWT in which the account asks for access. */
static enum status append_assertion(const struct google_identity *identity, struct buffer *jwt,
                                    struct error *error)
{
    int64_t now = clock_now(identity->clock) / SECOND_MS;
    struct buffer claims = buffer_with_limit(SIZE_MAX);
    struct buffer signature = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&claims, "{\"iss\":");
    buffer_append_json_string(&claims, identity->email);
    buffer_format(&claims,
                  ",\"scope\":\"%s\",\"aud\":\"%s\",\"iat\":%" PRId64 ",\"exp\":%" PRId64 "}",
                  STORAGE_SCOPE, GOOGLE_TOKEN_URL, now, now + ASSERTION_SECONDS);

    buffer_append_base64(jwt, bytes_of_text("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"), BASE64_URL);
    buffer_append_text(jwt, ".");
    buffer_append_base64(jwt, buffer_bytes(&claims), BASE64_URL);
    enum status status = sign_with_key(identity->key, buffer_bytes(jwt), &signature, error);
    buffer_append_text(jwt, ".");
    buffer_append_base64(jwt, buffer_bytes(&signature), BASE64_URL);
    buffer_free(&signature);
    buffer_free(&claims);
    return status;
}

static enum status fetch_with_key(const struct google_identity *identity,
                                  struct credentials *credentials, struct error *error)
{
    const char *source = "Google's token service";
    int64_t asked_ms = clock_now(identity->clock);
    struct buffer jwt = buffer_with_limit(SIZE_MAX);
    struct http_reply reply = {0};
    enum status status = append_assertion(identity, &jwt, error);
    const struct pair form[PAIRS_MAX] = {
        {"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}, {"assertion", jwt.data}};
    if (status == STATUS_OK)
        status = credentials_post(identity->http, identity->token_url, form, source, &reply, error);
    if (status == STATUS_OK)
        status =
            credentials_read_token(buffer_bytes(&reply.body), asked_ms, source, credentials, error);
    if (status == STATUS_OK)
        status = credentials_fill(credentials, identity->email, NULL, NULL, "the key file", error);
    http_reply_free(&reply);
    buffer_free(&jwt);
    return status;
}

#define METADATA_SERVER "the metadata server"

static enum status ask_metadata_server(const struct google_identity *identity, const char *item,
                                       struct http_reply *reply, struct error *error)
{
    static const char *const headers[] = {"Metadata-Flavor: Google", NULL};
    struct buffer url = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s%s/computeMetadata/v1/instance/service-accounts/default/%s",
                  strstr(identity->metadata_host, "://") ? "" : "http://", identity->metadata_host,
                  item);
    struct http_exchange exchange = {
        .method = "GET", .url = url.data, .headers = headers, .without_proxy = true};
    enum status status = credentials_ask(identity->http, exchange, METADATA_SERVER, reply, error);
    buffer_free(&url);
    return status;
}

/* Without the address we only cannot sign URLs, which is no reason to stop storing. */
static void learn_address(const struct google_identity *identity, struct credentials *credentials)
{
    struct http_reply reply;
    struct error error;
    enum status status = ask_metadata_server(identity, "email", &reply, &error);
    if (status == STATUS_OK && reply.body.data)
        status = credentials_fill(credentials, text_trim(reply.body.data), NULL, NULL,
                                  METADATA_SERVER, &error);
    if (status != STATUS_OK)
        log_event(identity->log, LOG_WARNING, "cannot sign URLs, so downloads pass through us",
                  LOG_TEXT("error", error.message));
    http_reply_free(&reply);
}

static enum status fetch_from_metadata(const struct google_identity *identity,
                                       struct credentials *credentials, struct error *error)
{
    int64_t asked_ms = clock_now(identity->clock);
    struct http_reply reply;
    enum status status = ask_metadata_server(identity, "token", &reply, error);
    if (status == STATUS_OK)
        status = credentials_read_token(buffer_bytes(&reply.body), asked_ms, METADATA_SERVER,
                                        credentials, error);
    http_reply_free(&reply);
    if (status != STATUS_OK)
        return fail(error, status,
                    "no credentials: set STORAGE_GCS_SERVICE_ACCOUNT_KEY, or give the server a "
                    "service account (%s)",
                    error->message);
    if (identity->iam_endpoint)
        learn_address(identity, credentials);
    return STATUS_OK;
}

enum status google_identity_fetch(const struct google_identity *identity,
                                  struct credentials *credentials, struct error *error)
{
    if (identity->key)
        return fetch_with_key(identity, credentials, error);
    if (identity->metadata_host)
        return fetch_from_metadata(identity, credentials, error);
    credentials->expires_ms = NEVER_EXPIRES;
    return STATUS_OK;
}

static enum status sign_with_iam(const struct google_identity *identity,
                                 const struct credentials *credentials, struct bytes text,
                                 struct buffer *signature, struct error *error)
{
    struct buffer url = buffer_with_limit(SIZE_MAX);
    struct buffer bearer = buffer_with_limit(SIZE_MAX);
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s/v1/projects/-/serviceAccounts/", identity->iam_endpoint);
    buffer_append_url_escaped(&url, credentials->id, "@");
    buffer_append_text(&url, ":signBlob");
    buffer_format(&bearer, "Authorization: Bearer %s", credentials->token);
    buffer_append_text(&body, "{\"payload\":\"");
    buffer_append_base64(&body, text, BASE64_STANDARD);
    buffer_append_text(&body, "\"}");

    const char *headers[] = {bearer.data, "Content-Type: application/json", NULL};
    struct http_exchange exchange = {.method = "POST",
                                     .url = url.data,
                                     .headers = headers,
                                     .timeout_ms = IAM_TIMEOUT_MS,
                                     .body = buffer_bytes(&body)};
    struct http_reply reply;
    enum status status = credentials_ask(identity->http, exchange, "IAM", &reply, error);
    if (status == STATUS_OK)
        status = gcs_read_signature(buffer_bytes(&reply.body), signature, error);
    http_reply_free(&reply);
    buffer_free(&body);
    buffer_free(&bearer);
    buffer_free(&url);
    return status;
}

enum status google_identity_sign(struct google_identity *identity,
                                 const struct credentials *credentials, struct bytes text,
                                 struct buffer *signature, struct error *error)
{
    if (identity->key)
        return sign_with_key(identity->key, text, signature, error);
    if (monotonic_ms() < identity->iam_paused_until_ms)
        return fail(error, STATUS_CONFLICT, "IAM failed to sign a moment ago");
    if (sign_with_iam(identity, credentials, text, signature, error) == STATUS_OK)
        return STATUS_OK;
    identity->iam_paused_until_ms = monotonic_ms() + IAM_PAUSE_MS;
    log_event(identity->log, LOG_WARNING, "cannot sign URLs, so downloads pass through us",
              LOG_TEXT("needs", "iam.serviceAccounts.signBlob"), LOG_TEXT("error", error->message));
    return STATUS_CONFLICT;
}
