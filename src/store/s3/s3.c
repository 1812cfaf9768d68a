/* S3 and its look-alikes. We send only what all of them take: no ACL, storage class or chunked
 * encoding, and no checksum but Content-MD5. */
#include "store/s3/s3.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    REGION_MAX_BYTES = 63
};

static enum status fetch_credentials(void *context, struct credentials *credentials,
                                     struct error *error)
{
    const struct s3 *s3 = context;
    return aws_credentials_fetch(&s3->sources, credentials, error);
}

static enum status choose_region(struct s3 *s3, const struct settings *settings,
                                 struct error *error)
{
    bool by_default = !settings->given[SETTING_AWS_REGION] && settings->aws_default_region;
    s3->region = by_default ? settings->aws_default_region : settings->aws_region;
    size_t size = 0;
    while (isalnum((unsigned char)s3->region[size]) || s3->region[size] == '-' ||
           s3->region[size] == '_')
        size++;
    if (s3->region[size] == '\0' && size <= REGION_MAX_BYTES)
        return STATUS_OK;
    return fail(error, STATUS_INVALID, "%s: '%s' is not a region, such as us-east-1",
                by_default ? "AWS_DEFAULT_REGION" : "AWS_REGION", s3->region);
}

/* Amazon's certificates cover one label, so a name with a dot goes in the path. */
static bool fits_in_host(const char *bucket_name)
{
    return bucket_name[strspn(bucket_name, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0';
}

static enum status locate_bucket(const struct settings *settings, const char *url,
                                 const char *setting, struct endpoint *endpoint,
                                 struct error *error)
{
    struct endpoint service;
    enum status status = endpoint_parse(url, setting, &service, error);
    if (status != STATUS_OK)
        return status;
    const char *name = settings->storage_s3_bucket;
    const char *style = settings->storage_s3_addressing;
    bool is_amazon =
        text_after(service.host, "s3.") && (endpoint_is_under(&service, "amazonaws.com") ||
                                            endpoint_is_under(&service, "amazonaws.com.cn"));
    bool in_host = strcmp(style, "auto") == 0 ? is_amazon && fits_in_host(name)
                                              : strcmp(style, "virtual") == 0;
    struct buffer escaped = buffer_with_limit(SIZE_MAX);
    buffer_append_url_escaped(&escaped, name, "");
    *endpoint = service;
    bool fits = in_host ? text_format(endpoint->host, sizeof endpoint->host, "%s.%s", escaped.data,
                                      service.host)
                        : text_format(endpoint->path, sizeof endpoint->path, "%s/%s", service.path,
                                      escaped.data);
    buffer_free(&escaped);
    return fits ? STATUS_OK : fail(error, STATUS_INVALID, "%s is too long", setting);
}

static enum status choose_endpoints(struct s3 *s3, const struct settings *settings,
                                    struct error *error)
{
    char amazon[128];
    text_format(amazon, sizeof amazon, "https://s3.%s.%s", s3->region, aws_domain(s3->region));
    const char *url = settings->aws_endpoint_url ? settings->aws_endpoint_url : amazon;
    enum status status =
        settings->aws_endpoint_url_s3
            ? locate_bucket(settings, settings->aws_endpoint_url_s3, "AWS_ENDPOINT_URL_S3",
                            &s3->wire.endpoint, error)
            : locate_bucket(settings, url, "AWS_ENDPOINT_URL", &s3->wire.endpoint, error);
    s3->wire.download_endpoint = s3->wire.endpoint;
    if (status != STATUS_OK || !settings->direct_download_endpoint)
        return status;
    return locate_bucket(settings, settings->direct_download_endpoint, "DIRECT_DOWNLOAD_ENDPOINT",
                         &s3->wire.download_endpoint, error);
}

static void warn_of_versioning(struct wire *wire)
{
    struct call call = {
        .method = "GET", .right = "s3:GetBucketVersioning", .query = {{"versioning", ""}}};
    struct http_reply reply = wire_ask_briefly(wire, call);
    struct error error;
    char state[16];
    struct xml_field field = XML_FIELD("Status", state);
    if (xml_read_fields(buffer_bytes(&reply.body), "VersioningConfiguration", &field, 1, &error) ==
            STATUS_OK &&
        strcmp(state, "Enabled") == 0)
        log_message(wire->log, LOG_WARNING,
                    "the bucket has versioning on, so deleting frees nothing: add a lifecycle rule "
                    "that expires noncurrent versions");
    http_reply_free(&reply);
}

/* No save fails for want of these two rights, so nothing else would show that they are missing. */
static void warn_of_missing_rights(struct s3 *s3, const char *prefix)
{
    char name[BUCKET_NAME_BYTES];
    text_format(name, sizeof name, "%sprobe", prefix);
    struct call calls[] = {
        {.method = "GET",
         .right = "s3:ListBucketMultipartUploads",
         .query = {{"uploads", ""}, {"prefix", name}}},
        {.method = "DELETE",
         .name = name,
         .right = "s3:AbortMultipartUpload",
         .query = {{"uploadId", "none"}}},
    };
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        struct http_reply reply = wire_ask_briefly(&s3->wire, calls[index]);
        if (reply.status == 403)
            log_event(s3->wire.log, LOG_WARNING,
                      "unfinished uploads will stay in the bucket, and be billed",
                      LOG_TEXT("missing_right", calls[index].right));
        http_reply_free(&reply);
    }
}

static void advise(struct bucket *bucket, const char *prefix)
{
    warn_of_versioning(&s3_of(bucket)->wire);
    warn_of_missing_rights(s3_of(bucket), prefix);
}

static void close_s3(struct bucket *bucket)
{
    wire_close(&s3_of(bucket)->wire);
    free(bucket);
}

static const struct bucket_type s3_type = {
    .name = "s3",
    .put = s3_put,
    .get = s3_get,
    .stat = s3_stat,
    .list = s3_list,
    .remove = s3_remove,
    .begin_upload = s3_begin_upload,
    .put_piece = s3_put_piece,
    .can_copy = s3_can_copy,
    .copy_piece = s3_copy_piece,
    .finish_upload = s3_finish_upload,
    .abort_upload = s3_abort_upload,
    .abort_abandoned = s3_abort_abandoned,
    .sign_url = s3_sign_url,
    .advise = advise,
    .close = close_s3,
};

enum status s3_open(const struct runtime *runtime, struct bucket **bucket, struct error *error)
{
    const struct settings *settings = runtime->settings;
    struct s3 *s3 = allocate(sizeof *s3);
    s3->wire.bucket.type = &s3_type;
    s3->wire.type = &s3_wire_type;
    enum status status =
        wire_open(&s3->wire, runtime, settings->storage_s3_bucket, fetch_credentials, error);
    if (status == STATUS_OK)
        status = choose_region(s3, settings, error);
    if (status == STATUS_OK)
        status = choose_endpoints(s3, settings, error);
    if (status != STATUS_OK) {
        close_s3(&s3->wire.bucket);
        return status;
    }
    s3->sources = (struct aws_credentials){settings, s3->region, s3->wire.credential_http};
    *bucket = &s3->wire.bucket;
    return STATUS_OK;
}
