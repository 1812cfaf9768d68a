#include "store/azure/account.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <strings.h>

#define CONNECTION_STRING "STORAGE_AZBLOB_CONNECTION_STRING"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

/* What UseDevelopmentStorage=true stands for. Microsoft publishes this key, which is Azurite's. */
#define DEVELOPMENT_ACCOUNT "devstoreaccount1"
#define DEVELOPMENT_ENDPOINT "http://127.0.0.1:10000/" DEVELOPMENT_ACCOUNT
#define DEVELOPMENT_KEY \
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

/* The fields of a connection string. One that is not given is NULL. */
struct description {
    const char *name;
    const char *key;
    const char *sas;
    const char *endpoint;
    const char *scheme;
    const char *suffix;
};

/* Fields that we do not know are about the account's other services. */
static void read_field(struct description *given, const char *name, const char *value)
{
    const struct {
        const char *name;
        const char **value;
    } fields[] = {
        {"AccountName", &given->name},
        {"AccountKey", &given->key},
        {"SharedAccessSignature", &given->sas},
        {"BlobEndpoint", &given->endpoint},
        {"DefaultEndpointsProtocol", &given->scheme},
        {"EndpointSuffix", &given->suffix},
    };
    for (size_t index = 0; index < COUNT_OF(fields); index++)
        if (*value && strcasecmp(name, fields[index].name) == 0)
            *fields[index].value = value;
    if (strcasecmp(name, "UseDevelopmentStorage") == 0 && strcasecmp(value, "true") == 0) {
        given->name = DEVELOPMENT_ACCOUNT;
        given->key = DEVELOPMENT_KEY;
        given->endpoint = DEVELOPMENT_ENDPOINT;
    }
}

/* Cuts the text up in place. */
static void read_fields(char *text, struct description *given)
{
    while (text) {
        char *value = strsep(&text, ";");
        char *name = strsep(&value, "=");
        if (value)
            read_field(given, text_trim(name), text_trim(value));
    }
}

static enum status take_key(struct azure_account *account, const char *text, struct error *error)
{
    struct buffer key = buffer_over(account->key, sizeof account->key);
    if (!base64_decode(bytes_of_text(text), BASE64_STANDARD, &key) || key.overflowed || !key.size)
        return fail(error, STATUS_INVALID, CONNECTION_STRING ": its AccountKey is not base64");
    account->key_size = key.size;
    return STATUS_OK;
}

static enum status take_sas(struct azure_account *account, const char *text, struct error *error)
{
    text += *text == '?';
    size_t size = strspn(text, LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ%&=-._~:/+,");
    if (text[size] || !strstr(text, "sig=") || !text_copy(account->sas, sizeof account->sas, text))
        return fail(error, STATUS_INVALID,
                    CONNECTION_STRING ": its SharedAccessSignature is not a query with a sig");
    return STATUS_OK;
}

static enum status take_secret(struct azure_account *account, const struct description *given,
                               struct error *error)
{
    if (given->key && given->name)
        return take_key(account, given->key, error);
    if (given->sas && (given->endpoint || given->name))
        return take_sas(account, given->sas, error);
    return fail(error, STATUS_INVALID,
                CONNECTION_STRING " needs an AccountName and an AccountKey, or a BlobEndpoint and "
                                  "a SharedAccessSignature");
}

static enum status locate(struct azure_account *account, const struct description *given,
                          const struct settings *settings, struct error *error)
{
    const char *setting =
        settings->storage_azblob_connection_string ? CONNECTION_STRING : "STORAGE_AZBLOB_ACCOUNT";
    const char *name = given->name ? given->name : "";
    if (name[strspn(name, LETTERS_AND_DIGITS)] ||
        !text_copy(account->name, sizeof account->name, name))
        return fail(error, STATUS_INVALID,
                    "%s: the name of an account has only lower-case letters and digits", setting);
    if (settings->storage_azblob_endpoint)
        return endpoint_parse(settings->storage_azblob_endpoint, "STORAGE_AZBLOB_ENDPOINT",
                              &account->endpoint, error);

    struct buffer url = buffer_with_limit(SIZE_MAX);
    if (given->endpoint)
        buffer_append_text(&url, given->endpoint);
    else
        buffer_format(&url, "%s://%s.blob.%s", given->scheme, name, given->suffix);
    enum status status =
        endpoint_parse(url.data, "the endpoint in " CONNECTION_STRING, &account->endpoint, error);
    buffer_free(&url);
    return status;
}

enum status azure_account_read(const struct settings *settings, struct azure_account *account,
                               struct error *error)
{
    struct description given = {.scheme = "https", .suffix = "core.windows.net"};
    *account = (struct azure_account){0};
    if (!settings->storage_azblob_connection_string) {
        given.name = settings->storage_azblob_account;
        return locate(account, &given, settings, error);
    }
    char *text = duplicate_text(settings->storage_azblob_connection_string);
    read_fields(text, &given);
    enum status status = take_secret(account, &given, error);
    if (status == STATUS_OK)
        status = locate(account, &given, settings, error);
    free(text);
    return status;
}
