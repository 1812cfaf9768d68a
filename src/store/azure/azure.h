/* The parts of the client of Azure Blob Storage, whose container is our bucket. Most of the
 * functions are the slots of bucket_type. */
#pragma once

#include "store/azure/account.h"
#include "store/azure/entra.h"
#include "store/wire/wire.h"

/* Of the API and of each SAS. What a SAS signs changes in later versions. */
#define AZURE_VERSION "2021-08-06"

enum azure_route {
    AZURE_BLOB, /* one blob, or with no name the container */
    AZURE_COPY, /* the same, and Azure reads another blob in our name */
    AZURE_ACCOUNT,
};

struct azure {
    struct wire wire; /* its endpoint is the account's */
    struct azure_account account;
    struct entra entra;
    /* With Entra, the key that signs URLs. It is fetched only for direct downloads. */
    struct credential_cache *delegation_key;
    _Atomic int64_t signing_paused_until_ms;
};

static inline struct azure *azure_of(struct bucket *bucket)
{
    return (struct azure *)bucket;
}

extern const struct wire_type azure_wire_type;

/* Appends the escaped path of a blob, or with no name of the container. */
void azure_append_path(const struct wire *wire, const struct endpoint *endpoint, const char *name,
                       struct buffer *path);

/* Authorizes an attempt with the account's key. Its call lists every header that will be sent. */
void azure_sign_attempt(const struct azure_account *account, struct attempt *attempt);
/* Appends the URL from which Azure can copy a blob. With Entra, the call's token opens it. */
void azure_append_source_url(struct azure *azure, const char *name, struct buffer *url);
credential_fetcher azure_fetch_delegation_key;
enum status azure_sign_url(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                           struct buffer *url, struct error *error);

enum status azure_put(struct bucket *bucket, const char *name, struct bucket_source source,
                      struct error *error);
enum status azure_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                      struct error *error);
enum status azure_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                       struct error *error);
enum status azure_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit,
                       void *context, struct error *error);
enum status azure_remove(struct bucket *bucket, const char *const *names, size_t count,
                         struct error *error);

enum status azure_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                               size_t piece_count, struct bucket_upload **upload,
                               struct error *error);
enum status azure_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                            struct error *error);
bool azure_can_copy(struct bucket *bucket, const struct extent *extents, size_t count);
enum status azure_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                             struct error *error);
enum status azure_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                                struct error *error);
void azure_abort_upload(struct bucket_upload *upload);
