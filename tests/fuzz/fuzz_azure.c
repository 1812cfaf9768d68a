/* Gives each input to the readers of Azure's replies, and takes it for a connection string. */
#include "base/memory.h"
#include "store/azure/account.h"
#include "store/azure/documents.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool check_blob(void *context, const struct bucket_object *blob)
{
    (void)context;
    REQUIRE(*blob->name && blob->size >= 0);
    return strlen(blob->name) != 3;
}

static void read_replies(struct bytes body)
{
    struct error error;
    struct page page = {0};
    enum status status = azure_read_blobs(body, check_blob, NULL, &page, &error);
    REQUIRE(status == STATUS_OK ? page.is_last || *page.token : status == STATUS_UNAVAILABLE);

    struct credentials key = {0};
    status = azure_read_delegation_key(body, &key, &error);
    REQUIRE(status == STATUS_OK ? *key.secret && *key.token : status == STATUS_INVALID);
}

static void read_connection_string(const char *text)
{
    struct settings settings = {.storage_azblob_connection_string = text};
    struct azure_account account;
    struct error error;
    if (azure_account_read(&settings, &account, &error) != STATUS_OK)
        return;
    REQUIRE(account.key_size ? *account.name : *account.sas);
    REQUIRE(!strpbrk(account.name, " \r\n") && !strpbrk(account.sas, " #\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(allocate(size + 1), data, size);
    read_replies((struct bytes){data, size});
    read_connection_string(text);
    free(text);
    return 0;
}
