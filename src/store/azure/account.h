/* The storage account, as a connection string or STORAGE_AZBLOB_ACCOUNT describes it. */
#pragma once

#include "base/settings.h"
#include "store/wire/endpoint.h"

/* With neither a key nor a SAS, calls carry a token from Entra. */
struct azure_account {
    char name[64]; /* may be empty with a SAS */
    struct endpoint endpoint;
    char key[256]; /* decoded */
    size_t key_size;
    char sas[2048]; /* an escaped query, or empty */
};

/* STATUS_INVALID names what is wrong, and never shows a secret. */
MUST_CHECK enum status azure_account_read(const struct settings *settings,
                                          struct azure_account *account, struct error *error);
