#include "cli/server_url.h"

#include "base/memory.h"
#include "base/text.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

enum status server_url_parse(const char *name, const char *text, struct buffer *url,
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
        const char *path = strchr(strstr(normal, "://") + 3, '/');
        if (path[1])
            fprintf(stderr, "Warning: v2 clients drop the path %s, so it suits v1 only.\n", path);
        buffer_clear(url);
        buffer_format(url, "%s%s", normal, path[strlen(path) - 1] == '/' ? "" : "/");
    }
    curl_free(normal);
    curl_url_cleanup(parsed);
    free(copy);
    return status;
}
