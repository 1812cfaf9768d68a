/* `list` and `delete`, which take the same filters. */
#include "base/text.h"
#include "cli/filters.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* An exact count past this could take longer than the page. */
#define COUNT_LIMIT 10000
#define TEXT_OF(number) #number
#define COUNT_PARAMETER(number) "&countLimit=" TEXT_OF(number)

enum {
    DELETED_UNASKED = 10,
    DELETED_PER_CALL = 5000,
};

static void print_entries(const json_t *page)
{
    static const struct column columns[] = {
        {"ID", "id", COLUMN_ID},
        {"SIZE", "sizeBytes", COLUMN_SIZE},
        {"SAVED", "updatedAt", COLUMN_AGE},
        {"USED", "accessedAt", COLUMN_AGE},
        {"HITS", "hits", COLUMN_COUNT},
        {"REPOSITORY", NULL, COLUMN_REPOSITORY},
        {"REF", "scope", COLUMN_TEXT},
        {"RUN", "run", COLUMN_TEXT},
        {"TOOL", "tool", COLUMN_TEXT},
        {"KEY", "key", COLUMN_TEXT},
    };
    const json_t *entries = json_object_get(page, "items");
    int64_t shown = (int64_t)json_array_size(entries);
    int64_t total = number_in(page, "total");
    if (shown == 0) {
        puts(total == 0 ? "No entry matches." : "That page is past the last entry.");
        return;
    }
    print_table(columns, COUNT_OF(columns), entries);
    if (shown < total)
        printf("\nShowing %" PRId64 " of %s%s.\n", shown, total == COUNT_LIMIT ? "at least " : "",
               phrase_of_entries(total).text);
}

static enum status show_page(const struct management_client *client, struct error *error)
{
    json_t *page = NULL;
    const char *more = client->as_json ? "" : COUNT_PARAMETER(COUNT_LIMIT);
    enum status status =
        management_client_show(client, "/cache-entries", more, print_entries, &page, error);
    json_decref(page);
    return status;
}

static enum status list(struct management_client *client, struct error *error)
{
    if (client->operand_count > 0)
        management_client_add(client, "prefix", client->operands[0]);
    return show_page(client, error);
}

enum status command_list(const struct settings *settings, int argument_count, char **arguments,
                         struct error *error)
{
    static const struct management_option options[] = {
        FILTER_OPTIONS,
        {"sort", OPTION_TEXT, "sort"},
        {"limit", OPTION_TEXT, "itemsPerPage"},
        {"page", OPTION_TEXT, "page"},
        {0},
    };
    return management_client_run(&(struct management_command){options, 1, list}, settings,
                                 argument_count, arguments, error);
}

struct tally {
    int64_t entries;
    int64_t bytes;
    int64_t greatest_id;
    bool more;
};

static enum status call_delete(const struct management_client *client, const char *path,
                               const char *more, struct tally *tally, struct error *error)
{
    json_t *answer = NULL;
    enum status status = management_client_call(client, "DELETE", path, more, &answer, error);
    tally->entries += number_in(answer, "entries");
    tally->bytes += number_in(answer, "bytes");
    tally->greatest_id = number_in(answer, "maxId");
    tally->more = json_is_true(json_object_get(answer, "more"));
    json_decref(answer);
    return status;
}

static enum status delete_by_id(const struct management_client *client, struct tally *tally,
                                struct error *error)
{
    if (client->query.size > 0 || client->takes_all)
        return fail(error, STATUS_INVALID, "give ids or filters, not both");
    int64_t id = 0;
    for (int index = 0; index < client->operand_count; index++)
        if (!parse_count(client->operands[index], &id))
            return fail(error, STATUS_INVALID, "'%s' is not an entry's id: for a key, use --key",
                        client->operands[index]);

    enum status status = STATUS_OK;
    for (int index = 0; status == STATUS_OK && index < client->operand_count; index++) {
        char path[64];
        text_format(path, sizeof path, "/cache-entries/%lld",
                    strtoll(client->operands[index], NULL, 10));
        status = call_delete(client, path, client->is_dry_run ? "&dryRun=true" : "", tally, error);
    }
    return status;
}

static enum status confirm(const struct tally *matching, struct error *error)
{
    const struct phrase entries = phrase_of_entries(matching->entries);
    const struct phrase size = phrase_of_size(matching->bytes);
    if (!isatty(STDIN_FILENO))
        return fail(error, STATUS_CONFLICT,
                    "this would delete %s (%s): add --yes to go ahead, or --dry-run to see them",
                    entries.text, size.text);

    char line[16] = "";
    (void)fprintf(stderr, "Delete %s (%s)? [y/N] ", entries.text, size.text);
    const char *answer = fgets(line, sizeof line, stdin) ? text_trim(line) : "";
    if (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0)
        return STATUS_OK;
    return fail(error, STATUS_CONFLICT, "nothing was deleted");
}

/* Only what was there when it was counted: nobody agreed to what has been saved since. */
static enum status delete_counted(const struct management_client *client,
                                  const struct tally *matching, struct tally *deleted,
                                  struct error *error)
{
    char more[96];
    text_format(more, sizeof more, "&all=true&limit=%d&maxId=%" PRId64, DELETED_PER_CALL,
                matching->greatest_id);
    for (;;) {
        enum status status = call_delete(client, "/cache-entries", more, deleted, error);
        if (status != STATUS_OK && deleted->entries > 0)
            error_describe(error, "stopped after %s: %s", phrase_of_entries(deleted->entries).text,
                           error->message);
        if (status != STATUS_OK || !deleted->more)
            return status;
        if (isatty(STDERR_FILENO))
            (void)fprintf(stderr, "%s so far\r", phrase_of_count(deleted->entries).text);
    }
}

static enum status delete_by_filter(const struct management_client *client, struct tally *tally,
                                    struct error *error)
{
    if ((client->query.size > 0) == client->takes_all)
        return fail(error, STATUS_INVALID, "delete takes ids, or filters such as --key, or --all");
    struct tally matching = {0};
    enum status status =
        call_delete(client, "/cache-entries", "&all=true&dryRun=true", &matching, error);
    if (status != STATUS_OK || matching.entries == 0)
        return status;

    if (client->is_dry_run) {
        *tally = matching;
        return client->as_json ? STATUS_OK : show_page(client, error);
    }
    if (!client->is_confirmed && (matching.entries > DELETED_UNASKED || client->takes_all))
        status = confirm(&matching, error);
    return status == STATUS_OK ? delete_counted(client, &matching, tally, error) : status;
}

static enum status delete_entries(struct management_client *client, struct error *error)
{
    struct tally tally = {0};
    enum status status = client->operand_count > 0 ? delete_by_id(client, &tally, error)
                                                   : delete_by_filter(client, &tally, error);
    if (status != STATUS_OK)
        return status;

    if (client->as_json) {
        json_t *report = json_pack("{s:I, s:I, s:b}", "entries", (json_int_t)tally.entries, "bytes",
                                   (json_int_t)tally.bytes, "dryRun", client->is_dry_run);
        print_json(report);
        json_decref(report);
    } else if (tally.entries == 0) {
        puts("No entry matches.");
    } else {
        printf("%s %s (%s).\n", client->is_dry_run ? "Would delete" : "Deleted",
               phrase_of_entries(tally.entries).text, phrase_of_size(tally.bytes).text);
    }
    return tally.entries > 0 ? STATUS_OK : answer_is_no(error);
}

enum status command_delete(const struct settings *settings, int argument_count, char **arguments,
                           struct error *error)
{
    static const struct management_option options[] = {
        FILTER_OPTIONS,
        {"all", OPTION_ALL, NULL},
        {"dry-run", OPTION_DRY_RUN, NULL},
        {"yes", OPTION_YES, NULL},
        {0},
    };
    return management_client_run(&(struct management_command){options, INT_MAX, delete_entries},
                                 settings, argument_count, arguments, error);
}
