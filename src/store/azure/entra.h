/* Tokens from Microsoft Entra. The first source that is configured is the only one asked: a client
 * secret, workload identity, the endpoint of App Service or Container Apps, the metadata service of
 * a virtual machine. */
#pragma once

#include "base/settings.h"
#include "store/wire/credentials.h"

struct entra {
    const struct settings *settings;
    const struct clock *clock;
    struct http_client *http;
};

/* As a credential_fetcher. */
MUST_CHECK enum status entra_fetch(const struct entra *entra, struct credentials *credentials,
                                   struct error *error);
