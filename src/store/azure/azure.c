/* Opens and closes the client of Azure Blob Storage. */
#include "store/azure/azure.h"

#include "base/memory.h"

#include <stdlib.h>

static enum status fetch_credentials(void *context, struct credentials *credentials,
                                     struct error *error)
{
    const struct azure *azure = context;
    if (!azure->account.key_size && !*azure->account.sas)
        return entra_fetch(&azure->entra, credentials, error);
    credentials->expires_ms = NEVER_EXPIRES;
    return STATUS_OK;
}

/* Reading the account's settings takes a right that we do not ask for, so a refusal is fine. */
static void advise(struct bucket *bucket, const char *prefix)
{
    (void)prefix;
    struct wire *wire = &azure_of(bucket)->wire;
    struct call call = {.method = "GET",
                        .route = AZURE_ACCOUNT,
                        .right = "read",
                        .query = {{"restype", "service"}, {"comp", "properties"}}};
    struct http_reply reply = wire_ask_briefly(wire, call);
    struct error error;
    char is_on[8];
    struct xml_field field = XML_FIELD("DeleteRetentionPolicy/Enabled", is_on);
    if (xml_read_fields(buffer_bytes(&reply.body), "StorageServiceProperties", &field, 1, &error) ==
            STATUS_OK &&
        strcmp(is_on, "true") == 0)
        log_message(wire->log, LOG_WARNING,
                    "the account has soft delete on, so deleted payloads are still billed: turn it "
                    "off");
    http_reply_free(&reply);
}

static void close_azure(struct bucket *bucket)
{
    credential_cache_close(azure_of(bucket)->delegation_key);
    wire_close(&azure_of(bucket)->wire);
    free(bucket);
}

static const struct bucket_type azure_type = {
    .name = "azblob",
    .put = azure_put,
    .get = azure_get,
    .stat = azure_stat,
    .list = azure_list,
    .remove = azure_remove,
    .begin_upload = azure_begin_upload,
    .put_piece = azure_put_piece,
    .can_copy = azure_can_copy,
    .copy_piece = azure_copy_piece,
    .finish_upload = azure_finish_upload,
    .abort_upload = azure_abort_upload,
    .sign_url = azure_sign_url,
    .advise = advise,
    .close = close_azure,
};

enum status azure_open(const struct runtime *runtime, struct bucket **bucket, struct error *error)
{
    const struct settings *settings = runtime->settings;
    struct azure *azure = allocate(sizeof *azure);
    struct wire *wire = &azure->wire;
    wire->bucket.type = &azure_type;
    wire->type = &azure_wire_type;
    enum status status =
        wire_open(wire, runtime, settings->storage_azblob_container, fetch_credentials, error);
    azure->entra = (struct entra){settings, &wire->clock, wire->credential_http};
    azure->delegation_key =
        credential_cache_open(azure_fetch_delegation_key, azure, &wire->clock, wire->log);
    if (status == STATUS_OK)
        status = azure_account_read(settings, &azure->account, error);
    wire->download_endpoint = wire->endpoint = azure->account.endpoint;
    if (status == STATUS_OK && settings->direct_download_endpoint)
        status = endpoint_parse(settings->direct_download_endpoint, "DIRECT_DOWNLOAD_ENDPOINT",
                                &wire->download_endpoint, error);
    if (status == STATUS_OK)
        *bucket = &wire->bucket;
    else
        close_azure(&wire->bucket);
    return status;
}
