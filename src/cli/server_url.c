#include "cli/server_url.h"

#include "base/memory.h"
#include "base/text.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *path_of(const char *url)
{
    return strchr(strstr(url, "://") + 3, '/');
}

static enum status normalize(const char *name, const char *text, struct buffer *url,
                             struct error *error)
{
    char *copy = duplicate_text(text);
    CURLU *parsed = curl_url();
    char *normal = NULL;
    enum status status = STATUS_OK;

    if (curl_url_set(parsed, CURLUPART_URL, text_trim(copy), 0) != CURLUE_OK ||
        curl_url_get(parsed, CURLUPART_URL, &normal, 0) != CURLUE_OK ||
        !(text_after(normal, "http://") || text_after(normal, "https://")) ||
        strpbrk(normal, "?#@") || strlen(normal) >= SERVER_URL_MAX_BYTES) {
        status = fail(error, STATUS_INVALID,
                      "%s must be like http://cache.example.com:3000, with no user or query", name);
    } else {
        buffer_clear(url);
        buffer_format(url, "%s%s", normal, normal[strlen(normal) - 1] == '/' ? "" : "/");
    }
    curl_free(normal);
    curl_url_cleanup(parsed);
    free(copy);
    return status;
}

enum status server_url_parse(const char *name, const char *text, struct buffer *url,
                             struct error *error)
{
    enum status status = normalize(name, text, url, error);
    if (status == STATUS_OK && path_of(url->data)[1])
        fprintf(stderr, "Warning: v2 clients drop the path %s, so it suits v1 only.\n",
                path_of(url->data));
    return status;
}

enum status server_origin_parse(const char *name, const char *text, struct buffer *url,
                                struct error *error)
{
    enum status status = normalize(name, text, url, error);
    if (status != STATUS_OK)
        return status;
    if (path_of(url->data)[1])
        return fail(error, STATUS_INVALID, "%s takes no path: leave out %s", name,
                    path_of(url->data));
    url->data[--url->size] = '\0';
    return STATUS_OK;
}
