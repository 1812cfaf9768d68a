#include "store/wire/endpoint.h"

#include "base/text.h"

#include <ctype.h>
#include <curl/curl.h>

void pairs_add(struct pair pairs[PAIRS_MAX], const char *name, const char *value)
{
    size_t count = 0;
    while (pairs[count].name)
        count++;
    REQUIRE(count + 1 < PAIRS_MAX);
    pairs[count] = (struct pair){name, value};
}

size_t pairs_sort(const struct pair pairs[PAIRS_MAX], struct pair sorted[PAIRS_MAX])
{
    size_t count = 0;
    for (const struct pair *pair = pairs; pair->name; pair++) {
        if (!pair->value)
            continue;
        size_t place = count++;
        for (; place > 0 && strcmp(sorted[place - 1].name, pair->name) > 0; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = *pair;
    }
    return count;
}

void buffer_append_query(struct buffer *buffer, const struct pair query[PAIRS_MAX])
{
    struct pair sorted[PAIRS_MAX];
    size_t count = pairs_sort(query, sorted);
    for (size_t index = 0; index < count; index++) {
        buffer_format(buffer, "%s%s=", index ? "&" : "", sorted[index].name);
        buffer_append_url_escaped(buffer, sorted[index].value, "");
    }
}

void buffer_append_url(struct buffer *url, const struct endpoint *endpoint, const char *path,
                       const struct pair query[PAIRS_MAX])
{
    buffer_format(url, "%s://%s%s%s", endpoint->scheme, endpoint->host, path,
                  query[0].name ? "?" : "");
    buffer_append_query(url, query);
}

/* Empty if the URL has no such part. False if it does not fit. */
static bool copy_part(CURLU *url, CURLUPart which, char *text, size_t capacity)
{
    char *part = NULL;
    curl_url_get(url, which, &part, CURLU_NO_DEFAULT_PORT);
    bool fits = text_copy(text, capacity, part ? part : "");
    curl_free(part);
    return fits;
}

static bool lacks_part(CURLU *url, CURLUPart which)
{
    char nothing[1];
    return copy_part(url, which, nothing, sizeof nothing);
}

static bool copy_parts(CURLU *url, struct endpoint *endpoint)
{
    char host[256];
    char port[8];
    return lacks_part(url, CURLUPART_USER) && lacks_part(url, CURLUPART_QUERY) &&
           copy_part(url, CURLUPART_SCHEME, endpoint->scheme, sizeof endpoint->scheme) &&
           copy_part(url, CURLUPART_PATH, endpoint->path, sizeof endpoint->path) &&
           copy_part(url, CURLUPART_HOST, host, sizeof host) &&
           copy_part(url, CURLUPART_PORT, port, sizeof port) &&
           text_format(endpoint->host, sizeof endpoint->host, "%s%s%s", host, *port ? ":" : "",
                       port);
}

enum status endpoint_parse(const char *url, const char *setting, struct endpoint *endpoint,
                           struct error *error)
{
    CURLU *parsed = curl_url();
    bool is_sound =
        curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK && copy_parts(parsed, endpoint);
    curl_url_cleanup(parsed);
    if (!is_sound)
        return fail(error, STATUS_INVALID,
                    "%s must be an address such as https://host:9000, with no user and no query",
                    setting);
    for (char *letter = endpoint->host; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (size_t size = strlen(endpoint->path); size > 0 && endpoint->path[size - 1] == '/'; size--)
        endpoint->path[size - 1] = '\0';
    return STATUS_OK;
}

bool endpoint_is_under(const struct endpoint *endpoint, const char *domain)
{
    const char *host = endpoint->host;
    for (;;) {
        const char *rest = text_after(host, domain);
        if (rest && (*rest == '\0' || *rest == ':'))
            return true;
        host = strchr(host, '.');
        if (!host)
            return false;
        host++;
    }
}
