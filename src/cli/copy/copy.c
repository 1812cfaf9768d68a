/* `copy`: lists another server's entries, and has this server fetch them, a page with each call.
 * Nothing is remembered between runs: the server passes over what it has. */
#include "engine/copy.h"
#include "base/text.h"
#include "cli/copy/source.h"
#include "cli/filters.h"
#include "cli/local_server.h"
#include "cli/server_url.h"
#include "cli/terminal.h"

#define PROGRESS_MS (2 * SECOND_MS)

struct copying {
    const struct management_client *client;
    struct copy_source source;
    json_t *sums; /* the bytes, and the entries of each outcome */
    int64_t done;
    int64_t shown_at;
};

static void add_to(json_t *sums, const char *name, int64_t count)
{
    json_object_set_new(sums, name, json_integer(number_in(sums, name) + count));
}

static void print_failure(const json_t *entry, const json_t *result)
{
    struct buffer line = buffer_with_limit(SIZE_MAX);
    buffer_append_printable(&line, text_in(entry, "key"));
    buffer_append_text(&line, ": ");
    buffer_append_printable(&line, text_in(result, "problem"));
    (void)fprintf(stderr, "Could not copy %s\n", line.data);
    buffer_free(&line);
}

static void print_progress(struct copying *copying)
{
    if (monotonic_ms() - copying->shown_at < PROGRESS_MS)
        return;
    copying->shown_at = monotonic_ms();
    (void)fprintf(stderr, "At %s of %s, with %s copied...\n", phrase_of_count(copying->done).text,
                  phrase_of_entries(copying->source.total).text,
                  phrase_of_size(number_in(copying->sums, "bytes")).text);
}

static void print_result(const json_t *sums)
{
    static const char *const remarks[][2] = {{"present", "Already here"},
                                             {"gone", "Gone from the source"},
                                             {"failed", "Could not be copied"}};
    print_line("Copied %s, %s.", phrase_of_entries(number_in(sums, "copied")).text,
               phrase_of_size(number_in(sums, "bytes")).text);
    for (size_t index = 0; index < COUNT_OF(remarks); index++) {
        int64_t count = number_in(sums, remarks[index][0]);
        if (count > 0)
            print_line("%s: %s.", remarks[index][1], phrase_of_entries(count).text);
    }
}

/* Removes those that the server gets through from `entries`. */
static enum status copy_some(struct copying *copying, json_t *entries, struct error *error)
{
    const struct copy_source *source = &copying->source;
    json_t *order = json_pack("{s:s, s:s, s:b, s:O}", "from", source->url, "apiKey", source->key,
                              "foreign", source->is_foreign, "items", entries);
    json_t *answer = NULL;
    enum status status =
        management_call(copying->client->settings, "POST", "/copy", order, &answer, error);

    const json_t *results = json_object_get(answer, "results");
    for (size_t index = 0; index < json_array_size(results); index++) {
        const json_t *result = json_array_get(results, index);
        add_to(copying->sums, text_in(result, "outcome"), 1);
        add_to(copying->sums, "bytes", number_in(result, "bytes"));
        if (*text_in(result, "problem"))
            print_failure(json_array_get(entries, 0), result);
        json_array_remove(entries, 0);
        copying->done++;
    }
    if (*text_in(answer, "stopped"))
        status = fail(error, STATUS_UNAVAILABLE, "%s", text_in(answer, "stopped"));
    json_decref(answer);
    json_decref(order);
    return status;
}

static enum status copy_all(struct copying *copying, struct error *error)
{
    json_t *entries = json_array();
    enum status status = copy_source_next(&copying->source, entries, error);
    while (status == STATUS_OK && json_array_size(entries) > 0) {
        print_progress(copying);
        status = copy_some(copying, entries, error);
        if (status == STATUS_OK && json_array_size(entries) == 0)
            status = copy_source_next(&copying->source, entries, error);
    }
    json_decref(entries);
    if (status != STATUS_OK && copying->done > 0)
        error_describe(error, "stopped after %s; the same command goes on from there: %s",
                       phrase_of_entries(copying->done).text, error->message);
    if (status != STATUS_OK)
        return status;
    (copying->client->as_json ? print_json : print_result)(copying->sums);
    return number_in(copying->sums, "failed") > 0 ? answer_is_no(error) : STATUS_OK;
}

static enum status read_source(const struct management_client *client, struct buffer *url,
                               struct error *error)
{
    const char *key = client->settings->source_management_api_key;
    if (!client->source)
        return fail(error, STATUS_INVALID, "copy needs --from, the other server's URL");
    if (!key)
        return fail(error, STATUS_INVALID,
                    "copy needs the other server's management key in SOURCE_MANAGEMENT_API_KEY");
    enum status status = server_origin_parse("--from", client->source, url, error);
    return status == STATUS_OK ? copy_source_check(url->data, key, error) : status;
}

static enum status copy(struct management_client *client, struct error *error)
{
    if (client->operand_count > 0)
        management_client_add(client, "prefix", client->operands[0]);
    struct buffer url = buffer_with_limit(SIZE_MAX);
    enum status status = read_source(client, &url, error);
    struct copying copying = {
        .client = client,
        .source = {url.data, client->settings->source_management_api_key,
                   buffer_text(&client->query), .client = NULL},
        .sums = json_pack("{s:i, s:i, s:i, s:i, s:i}", "copied", 0, "bytes", 0, "present", 0,
                          "gone", 0, "failed", 0),
    };
    if (status == STATUS_OK)
        status = copy_source_open(&copying.source, error);
    if (status == STATUS_OK)
        status = copy_all(&copying, error);
    copy_source_close(&copying.source);
    json_decref(copying.sums);
    buffer_free(&url);
    return status;
}

enum status command_copy(const struct settings *settings, int argument_count, char **arguments,
                         struct error *error)
{
    static const struct management_option options[] = {
        FILTER_OPTIONS,
        {"from", OPTION_SOURCE, "from"},
        {0},
    };
    return management_client_run(&(struct management_command){options, 1, copy}, settings,
                                 argument_count, arguments, error);
}
