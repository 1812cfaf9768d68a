#include "api/base_url.h"

#include "api/routes.h"
#include "base/text.h"

#include <ctype.h>
#include <strings.h>

/* Each proxy appends to a list, so the first value is the client's own view. */
static struct bytes first_value(const char *header)
{
    if (!header)
        return bytes_of_text("");
    header += strspn(header, " \t");
    size_t size = strcspn(header, ",");
    while (size > 0 && isblank((unsigned char)header[size - 1]))
        size--;
    return (struct bytes){header, size};
}

static bool is_word(struct bytes value, const char *word)
{
    return value.size == strlen(word) && strncasecmp(value.data, word, value.size) == 0;
}

static bool is_letters_digits_or(struct bytes value, const char *others)
{
    const unsigned char *text = value.data;
    for (size_t index = 0; index < value.size; index++)
        if (!isalnum(text[index]) && !strchr(others, text[index]))
            return false;
    return true;
}

static bool has_port(struct bytes host)
{
    return memchr(host.data, ':', host.size) && ((const char *)host.data)[host.size - 1] != ']';
}

static void drop_final_slashes(struct buffer *url)
{
    while (url->size > 0 && url->data[url->size - 1] == '/')
        url->data[--url->size] = '\0';
}

static enum status append_authority(const struct arrival *arrival, struct buffer *url,
                                    struct error *error)
{
    struct bytes host = first_value(arrival->forwarded_host);
    if (host.size == 0)
        host = first_value(arrival->host);
    if (host.size == 0 || !is_letters_digits_or(host, ".-_:[]"))
        return fail(error, STATUS_INVALID,
                    "Host or X-Forwarded-Host must name this server, unless API_BASE_URL is set");
    buffer_append(url, host.data, host.size);

    /* A proxy behind one that ends TLS reports port 80 beside https, so neither usual port counts.
     */
    struct bytes port = first_value(arrival->forwarded_port);
    if (port.size == 0 || has_port(host) || is_word(port, "80") || is_word(port, "443"))
        return STATUS_OK;
    if (strspn(port.data, "0123456789") != port.size)
        return fail(error, STATUS_INVALID, "X-Forwarded-Port must be a number");
    buffer_append_text(url, ":");
    buffer_append(url, port.data, port.size);
    return STATUS_OK;
}

static enum status append_path(const struct arrival *arrival, struct buffer *url,
                               struct error *error)
{
    struct bytes prefix = first_value(arrival->forwarded_prefix);
    if (!is_letters_digits_or(prefix, "/.-_~%"))
        return fail(error, STATUS_INVALID, "X-Forwarded-Prefix must be a path");
    if (prefix.size > 0) {
        buffer_append_text(url, *(const char *)prefix.data == '/' ? "" : "/");
        buffer_append(url, prefix.data, prefix.size);
        drop_final_slashes(url);
    }
    /* A target in absolute form has the scheme and host where the mount would be. */
    if (arrival->mount[0] == '/') {
        buffer_append_url_escaped(url, arrival->mount, "/");
        drop_final_slashes(url);
    }
    return STATUS_OK;
}

enum status base_url_append(const struct arrival *arrival, struct buffer *url, struct error *error)
{
    struct bytes scheme = first_value(arrival->forwarded_proto);
    bool is_tls = is_word(scheme, "https") || (arrival->is_tls && !is_word(scheme, "http"));
    buffer_append_text(url, is_tls ? "https://" : "http://");
    enum status status = append_authority(arrival, url, error);
    return status == STATUS_OK ? append_path(arrival, url, error) : status;
}

enum status request_arrival_url(const struct request *request, struct buffer *url,
                                struct error *error)
{
    struct arrival arrival = {
        .is_tls = request->is_tls,
        .host = request_header(request, "Host"),
        .forwarded_proto = request_header(request, "X-Forwarded-Proto"),
        .forwarded_host = request_header(request, "X-Forwarded-Host"),
        .forwarded_port = request_header(request, "X-Forwarded-Port"),
        .forwarded_prefix = request_header(request, "X-Forwarded-Prefix"),
        .mount = request->mount,
    };
    return base_url_append(&arrival, url, error);
}

enum status request_base_url(const struct request *request, struct buffer *url, struct error *error)
{
    const char *configured = services_of(request)->runtime->settings->api_base_url;
    if (configured) {
        buffer_append_text(url, configured);
        return STATUS_OK;
    }
    return request_arrival_url(request, url, error);
}
