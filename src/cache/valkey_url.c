#include "cache/valkey_url.h"

#include "base/text.h"

#include <curl/curl.h>
#include <limits.h>
#include <strings.h>

enum {
    DEFAULT_PORT = 6379
};

/* A part that the URL lacks is empty. False if it does not fit, or does not decode to text. */
static bool read_part(CURLU *parsed, CURLUPart part, char *text, size_t capacity)
{
    char *found = NULL;
    bool is_escapable = part == CURLUPART_USER || part == CURLUPART_PASSWORD;
    CURLUcode code = curl_url_get(parsed, part, &found, is_escapable ? CURLU_URLDECODE : 0);
    bool fits = text_copy(text, capacity, found ? found : "");

    curl_free(found);
    return fits && code != CURLUE_URLDECODE;
}

static bool read_scheme(CURLU *parsed, struct valkey_url *url)
{
    char scheme[16];

    if (!read_part(parsed, CURLUPART_SCHEME, scheme, sizeof scheme))
        return false;
    url->uses_tls = strcasecmp(scheme, "valkeys") == 0 || strcasecmp(scheme, "rediss") == 0;
    return url->uses_tls || strcasecmp(scheme, "valkey") == 0 || strcasecmp(scheme, "redis") == 0;
}

static bool read_address(CURLU *parsed, struct valkey_url *url)
{
    char host[sizeof url->host];
    char port[8];
    int64_t number = DEFAULT_PORT;

    if (!read_part(parsed, CURLUPART_HOST, host, sizeof host) ||
        !read_part(parsed, CURLUPART_PORT, port, sizeof port) ||
        (port[0] && !parse_count(port, &number)))
        return false;
    host[strcspn(host, "]")] = '\0';
    text_copy(url->host, sizeof url->host, host + (host[0] == '['));
    url->port = (int)number;
    return url->host[0] && url->port > 0;
}

static bool read_credentials(CURLU *parsed, struct valkey_url *url)
{
    if (!read_part(parsed, CURLUPART_USER, url->user, sizeof url->user) ||
        !read_part(parsed, CURLUPART_PASSWORD, url->password, sizeof url->password))
        return false;
    /* As for valkey-cli, a lone word before the @ is the password. */
    if (!url->password[0]) {
        text_copy(url->password, sizeof url->password, url->user);
        url->user[0] = '\0';
    }
    return true;
}

static bool read_database(CURLU *parsed, struct valkey_url *url)
{
    char path[16];
    int64_t number = 0;

    if (!read_part(parsed, CURLUPART_PATH, path, sizeof path))
        return false;
    size_t length = strlen(path);
    if (length > 0 && path[length - 1] == '/')
        path[--length] = '\0';
    if (length > 0 && (!parse_count(path + 1, &number) || number > INT_MAX))
        return false;
    url->database = (int)number;
    return true;
}

/* NULL if there is none. */
static const char *find_fault(CURLU *parsed, const char *text, struct valkey_url *url)
{
    if (strpbrk(text, "?#"))
        return "takes no options; in a password, write ? as %3F and # as %23";
    if (curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return "must look like valkey://user:password@host:6379/0, with any / or @ in the password "
               "percent-encoded";
    if (!read_scheme(parsed, url))
        return "must start with valkey:// or redis://";
    if (!read_address(parsed, url))
        return "has no usable host and port";
    if (!read_credentials(parsed, url))
        return "has a user or password that is too long or badly percent-encoded";
    if (!read_database(parsed, url))
        return "must end with the number of a database, or with nothing";
    return NULL;
}

enum status valkey_url_parse(const char *text, struct valkey_url *url, struct error *error)
{
    CURLU *parsed = curl_url();

    REQUIRE(parsed);
    const char *fault = find_fault(parsed, text, url);
    curl_url_cleanup(parsed);
    return fault ? fail(error, STATUS_INVALID, "VALKEY_URL %s", fault) : STATUS_OK;
}
