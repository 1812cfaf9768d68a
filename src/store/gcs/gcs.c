/* Google Cloud Storage: where its calls go, what its refusals mean, and its signed URLs. */
#include "store/gcs/gcs.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/gcs/resources.h"
#include "store/wire/signer.h"

#include <stdlib.h>

#define GOOGLE_ENDPOINT "https://storage.googleapis.com"

static void prepare(const struct wire *wire, struct attempt *attempt)
{
    const struct call *call = &attempt->call;
    struct buffer *path = &attempt->path;
    const char *service = call->route == GCS_UPLOAD     ? "/upload"
                          : call->route == GCS_DOWNLOAD ? "/download"
                                                        : "";
    buffer_format(path, "%s%s/storage/v1/b/%s%s", wire->endpoint.path, service, wire->bucket_name,
                  call->route == GCS_BUCKET ? "" : "/o");
    if (call->name && call->route != GCS_UPLOAD) {
        buffer_append_text(path, "/");
        buffer_append_url_escaped(path, call->name, "");
    }
    if (call->route == GCS_COMPOSE)
        buffer_append_text(path, "/compose");

    if (call->source) {
        char hash[sizeof "md5=" + sizeof call->md5];
        text_format(hash, sizeof hash, "md5=%s", call->md5.text);
        attempt_add_header(attempt, "x-goog-hash", hash);
    }
    attempt_add_bearer(attempt, "authorization");
}

/* Google refuses bytes that do not match our MD5. An emulator stores them, and reports theirs. */
static bool was_damaged(const struct call *call, const struct answer *answer)
{
    return call->source &&
           (strstr(answer->refusal.message, "MD5") ||
            gcs_reports_other_md5(buffer_bytes(&answer->reply.body), call->md5.text));
}

static enum verdict judge(const struct call *call, struct answer *answer, enum verdict suggested)
{
    if (was_damaged(call, answer))
        return VERDICT_TRY_AGAIN;
    /* Google reports a rate limit as a 403 as well as a 429. */
    return strcasestr(answer->refusal.code, "rateLimitExceeded") ? VERDICT_TRY_AGAIN : suggested;
}

static void explain(const struct wire *wire, const struct call *call, const struct answer *answer,
                    struct buffer *advice)
{
    const struct google_identity *identity = &((const struct gcs *)wire)->identity;
    long status = answer->reply.status;
    if (was_damaged(call, answer))
        buffer_append_text(advice, DAMAGED_IN_TRANSIT);
    else if ((status == 401 || status == 403) && !identity->key && !identity->metadata_host)
        buffer_append_text(advice, "this endpoint needs STORAGE_GCS_SERVICE_ACCOUNT_KEY, or "
                                   "GCE_METADATA_HOST to use the metadata server");
    else if (status == 403)
        buffer_format(advice, "the service account needs the right %s", call->right);
    else if (status == 404 && (!call->name || call->route == GCS_UPLOAD))
        buffer_append_text(advice, "the bucket does not exist: check STORAGE_GCS_BUCKET");
}

static bool found_nothing(const struct answer *answer)
{
    return answer->reply.status == 404;
}

static enum status append_signature(struct gcs *gcs, const struct credentials *credentials,
                                    struct bytes text, struct buffer *url, struct error *error)
{
    struct buffer signature = buffer_with_limit(SIZE_MAX);
    enum status status = google_identity_sign(&gcs->identity, credentials, text, &signature, error);
    char *digits = buffer_extend(url, 2 * signature.size);
    if (digits)
        hex_encode(buffer_bytes(&signature), digits);
    buffer_free(&signature);
    if (status == STATUS_OK && url->overflowed)
        return fail(error, STATUS_CONFLICT, "the signed URL is too long");
    return status;
}

static enum status sign_url(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                            struct buffer *url, struct error *error)
{
    struct gcs *gcs = gcs_of(bucket);
    struct credentials credentials;
    if (credential_cache_get(gcs->wire.credentials, &credentials, error) != STATUS_OK)
        return STATUS_CONFLICT;
    if (!*credentials.id)
        return fail(error, STATUS_CONFLICT, "there is no service account to sign URLs");
    /* The URL rests on the account's key, and so outlives our token. */
    if (!gcs->identity.key && *lifetime_ms > IAM_SIGNATURE_LIFETIME_MS)
        *lifetime_ms = IAM_SIGNATURE_LIFETIME_MS;

    struct buffer path = buffer_with_limit(SIZE_MAX);
    struct buffer text = buffer_with_limit(SIZE_MAX);
    buffer_format(&path, "%s/%s/", gcs->wire.download_endpoint.path, gcs->wire.bucket_name);
    buffer_append_url_escaped(&path, name, "/");
    struct v4_request request = {.dialect = &v4_google,
                                 .identity = credentials.id,
                                 .region = "auto",
                                 .service = "storage",
                                 .time_ms = clock_now(&gcs->wire.clock),
                                 .method = "GET",
                                 .endpoint = &gcs->wire.download_endpoint,
                                 .path = path.data};
    v4_begin_url(&request, *lifetime_ms, url, &text);
    enum status status = append_signature(gcs, &credentials, buffer_bytes(&text), url, error);
    buffer_free(&text);
    buffer_free(&path);
    return status;
}

/* Reading the bucket's description takes a right that we do not ask for, so a refusal is fine. */
static void advise(struct bucket *bucket, const char *prefix)
{
    (void)prefix;
    struct wire *wire = &gcs_of(bucket)->wire;
    struct call call = {.method = "GET", .route = GCS_BUCKET, .right = "storage.buckets.get"};
    struct http_reply reply = wire_ask_briefly(wire, call);
    json_t *description = json_loads(buffer_text(&reply.body), 0, NULL);
    int is_versioned = false;
    const char *retention = "0";
    json_unpack(description, "{s:{s:b}}", "versioning", "enabled", &is_versioned);
    json_unpack(description, "{s:{s:s}}", "softDeletePolicy", "retentionDurationSeconds",
                &retention);
    if (is_versioned || strcmp(retention, "0") != 0)
        log_message(wire->log, LOG_WARNING,
                    "the bucket has %s on, so deleted payloads are still billed: turn it off",
                    is_versioned ? "versioning" : "soft delete");
    json_decref(description);
    http_reply_free(&reply);
}

static enum status fetch_credentials(void *context, struct credentials *credentials,
                                     struct error *error)
{
    const struct gcs *gcs = context;
    return google_identity_fetch(&gcs->identity, credentials, error);
}

static enum status choose_endpoints(struct gcs *gcs, const struct settings *settings,
                                    struct error *error)
{
    const char *url =
        settings->storage_gcs_endpoint ? settings->storage_gcs_endpoint : GOOGLE_ENDPOINT;
    enum status status = endpoint_parse(url, "STORAGE_GCS_ENDPOINT", &gcs->wire.endpoint, error);
    /* Google's own libraries differ on whether an endpoint includes this. */
    char *version = strstr(gcs->wire.endpoint.path, "/storage/v1");
    if (version)
        *version = '\0';
    gcs->wire.download_endpoint = gcs->wire.endpoint;
    if (status != STATUS_OK || !settings->direct_download_endpoint)
        return status;
    return endpoint_parse(settings->direct_download_endpoint, "DIRECT_DOWNLOAD_ENDPOINT",
                          &gcs->wire.download_endpoint, error);
}

static void close_gcs(struct bucket *bucket)
{
    google_identity_close(&gcs_of(bucket)->identity);
    wire_close(&gcs_of(bucket)->wire);
    free(bucket);
}

static const struct wire_type gcs_wire_type = {
    .prepare = prepare, .judge = judge, .explain = explain, .found_nothing = found_nothing};

static const struct bucket_type gcs_type = {
    .name = "gcs",
    .put = gcs_put,
    .get = gcs_get,
    .stat = gcs_stat,
    .list = gcs_list,
    .remove = gcs_remove,
    .begin_upload = gcs_begin_upload,
    .put_piece = gcs_put_piece,
    .can_copy = gcs_can_copy,
    .copy_piece = gcs_copy_piece,
    .finish_upload = gcs_finish_upload,
    .abort_upload = gcs_abort_upload,
    .sign_url = sign_url,
    .advise = advise,
    .close = close_gcs,
};

enum status gcs_open(const struct runtime *runtime, struct bucket **bucket, struct error *error)
{
    const struct settings *settings = runtime->settings;
    struct gcs *gcs = allocate(sizeof *gcs);
    struct wire *wire = &gcs->wire;
    wire->bucket.type = &gcs_type;
    wire->type = &gcs_wire_type;
    enum status status =
        wire_open(wire, runtime, settings->storage_gcs_bucket, fetch_credentials, error);
    gcs->identity.clock = &wire->clock;
    gcs->identity.http = wire->credential_http;
    gcs->identity.log = wire->log;
    if (status == STATUS_OK)
        status = choose_endpoints(gcs, settings, error);
    if (status == STATUS_OK)
        status = google_identity_open(&gcs->identity, settings,
                                      !endpoint_is_under(&wire->endpoint, "googleapis.com"), error);
    if (status == STATUS_OK)
        *bucket = &wire->bucket;
    else
        close_gcs(&wire->bucket);
    return status;
}
