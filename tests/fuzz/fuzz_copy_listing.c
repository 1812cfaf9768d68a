/* Any bytes are tried as every answer of the server that `copy` reads from. The listing ends, and
 * what is taken from github-actions-cache-server is filtered and in order. */
#include "base/text.h"
#include "cli/copy/source.h"
#include "cli/terminal.h"
#include "support/mock_http.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static unsigned respond(void *context, const struct mock_request *request, struct buffer *reply)
{
    const char *page =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "page");
    const struct bytes answer =
        page && strcmp(page, "1") != 0 ? bytes_of_text("{\"items\":[]}") : *(struct bytes *)context;
    buffer_append(reply, answer.data, answer.size);
    return MHD_HTTP_OK;
}

static void read_all(struct copy_source *source)
{
    struct error error;
    json_t *entries = json_array();
    int64_t saved_at = INT64_MIN;
    while (copy_source_next(source, entries, &error) == STATUS_OK && json_array_size(entries) > 0) {
        for (size_t index = 0; source->is_foreign && index < json_array_size(entries); index++) {
            const json_t *entry = json_array_get(entries, index);
            REQUIRE(text_after(text_in(entry, "key"), "npm-"));
            REQUIRE(number_in(entry, "updatedAt") >= saved_at);
            saved_at = number_in(entry, "updatedAt");
        }
        json_array_clear(entries);
    }
    json_decref(entries);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* One server for all inputs, or a long run would use up the ports. */
    static struct mock_http server;
    static struct bytes answer;
    if (!server.daemon)
        mock_http_start(&server, respond, &answer);
    answer = (struct bytes){data, size};

    struct error error;
    struct copy_source source = {.url = server.url, .key = "key", .filters = "&prefix=npm-"};
    if (copy_source_open(&source, &error) == STATUS_OK)
        read_all(&source);
    copy_source_close(&source);
    return 0;
}
