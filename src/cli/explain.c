/* `explain`: why a key misses or, with no key, why recent lookups did. */
#include "base/limits.h"
#include "cli/management_client.h"
#include "cli/terminal.h"

#include <stdio.h>

static void print_texts(const char *label, const json_t *texts, const char *otherwise)
{
    if (json_array_size(texts) == 0 && otherwise)
        print_line("%-14s%s", label, otherwise);
    for (size_t index = 0; index < json_array_size(texts); index++)
        print_line("%-14s%s", index == 0 ? label : "",
                   json_string_value(json_array_get(texts, index)));
}

static void print_question(const json_t *explanation)
{
    const char *version = text_in(explanation, "version");
    const char *repository = repository_in(explanation);
    print_line("Key           %s", text_in(explanation, "key"));
    print_texts("Restore keys", json_object_get(explanation, "restoreKeys"), NULL);
    print_line("Repository    %s", *repository ? repository : "unknown");
    print_texts("Refs", json_object_get(explanation, "scopes"), "any");
    print_line("Version       %s", *version ? version : "any");
}

static void print_last_lookup(const json_t *lookup, const char *present_summary)
{
    const char *outcome = text_in(lookup, "outcome");
    const char *run = text_in(lookup, "run");
    print_line("Last lookup   %s%s%s: %s%s", phrase_of_age(number_in(lookup, "at")).text,
               *run ? ", by run " : "", run, strcmp(outcome, "hit") == 0 ? "" : "missed, ",
               outcome);
    if (strcmp(text_in(lookup, "summary"), present_summary) != 0)
        print_line("              %s", text_in(lookup, "summary"));
}

static bool would_hit(const json_t *explanation)
{
    return strcmp(text_in(explanation, "outcome"), "hit") == 0;
}

static void print_explanation(const json_t *explanation)
{
    static const struct column columns[] = {
        {"FOUND", "kind", COLUMN_TEXT},
        {"MEANS", "outcome", COLUMN_TEXT},
        {"WHEN", "at", COLUMN_AGE},
        {"SIZE", "sizeBytes", COLUMN_SIZE},
        {"VERSION", "version", COLUMN_VERSION},
        {"REF", "scope", COLUMN_TEXT},
        {"KEY", "key", COLUMN_TEXT},
    };
    const json_t *last_lookup = json_object_get(explanation, "lastLookup");
    const json_t *clues = json_object_get(explanation, "clues");
    const json_t *others = json_object_get(explanation, "otherRepositories");

    if (would_hit(explanation))
        print_line("Would hit. %s", text_in(explanation, "summary"));
    else
        print_line("Would miss (%s). %s", text_in(explanation, "outcome"),
                   text_in(explanation, "summary"));
    if (*text_in(explanation, "advice"))
        print_line("%s", text_in(explanation, "advice"));
    putchar('\n');
    print_question(explanation);
    if (json_is_object(last_lookup))
        print_last_lookup(last_lookup, text_in(explanation, "summary"));
    for (size_t index = 0; index < json_array_size(others); index++)
        print_line("%-14s--repository %s", index == 0 ? "See also" : "",
                   text_in(json_array_get(others, index), "repoId"));
    if (json_array_size(clues) > 0) {
        putchar('\n');
        print_table(columns, COUNT_OF(columns), clues);
    }
}

static void print_misses(const json_t *answer)
{
    static const struct column columns[] = {
        {"WHEN", "at", COLUMN_AGE},  {"REPOSITORY", NULL, COLUMN_REPOSITORY},
        {"RUN", "run", COLUMN_TEXT}, {"REASON", "outcome", COLUMN_TEXT},
        {"KEY", "key", COLUMN_TEXT},
    };
    const json_t *misses = json_object_get(answer, "items");
    if (json_array_size(misses) > 0)
        print_table(columns, COUNT_OF(columns), misses);
    else
        puts("No such miss is on record.");
}

static enum status check_options(const struct management_client *client, struct error *error)
{
    const char *query = buffer_text(&client->query);
    if (client->operand_count > 0 && (strstr(query, "&run=") || strstr(query, "&limit=")))
        return fail(error, STATUS_INVALID, "--run and --limit narrow recent misses: give no key");
    if (client->operand_count == 0 && (strstr(query, "&scopes=") || strstr(query, "&version=")))
        return fail(error, STATUS_INVALID, "--ref, --branch and --version need a key to explain");
    return STATUS_OK;
}

static enum status explain(struct management_client *client, struct error *error)
{
    json_t *answer = NULL;
    enum status status = check_options(client, error);
    if (status != STATUS_OK)
        return status;
    if (client->operand_count == 0) {
        status = management_client_show(client, "/lookups", "&outcome=miss", print_misses, &answer,
                                        error);
    } else {
        management_client_add(client, "key", client->operands[0]);
        for (int index = 1; index < client->operand_count; index++)
            management_client_add(client, "restoreKeys", client->operands[index]);
        status =
            management_client_show(client, "/explanation", "", print_explanation, &answer, error);
        if (status == STATUS_OK && !would_hit(answer))
            status = answer_is_no(error);
    }
    json_decref(answer);
    return status;
}

enum status command_explain(const struct settings *settings, int argument_count, char **arguments,
                            struct error *error)
{
    static const struct management_option options[] = {
        {"repository", OPTION_TEXT, "repository"},
        {"ref", OPTION_TEXT, "scopes"},
        {"branch", OPTION_BRANCH, "scopes"},
        {"version", OPTION_TEXT, "version"},
        {"run", OPTION_TEXT, "run"},
        {"tool", OPTION_TEXT, "tool"},
        {"limit", OPTION_TEXT, "limit"},
        {"json", OPTION_JSON, NULL},
        {0},
    };
    return management_client_run(&(struct management_command){options, LOOKUP_MAX_KEYS, explain},
                                 settings, argument_count, arguments, error);
}
