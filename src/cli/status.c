/* `status`: is the server well, is it being used, and what does it hold? */
#include "cli/management_client.h"
#include "cli/terminal.h"

#include <stdio.h>

static const struct {
    const char *member;
    const char *label;
} dependencies[] = {{"database", "Database"}, {"store", "Store"}, {"valkey", "Valkey"}};

static const json_t *dependency_in(const json_t *status, size_t index)
{
    return json_object_get(json_object_get(status, "dependencies"), dependencies[index].member);
}

static bool is_down(const json_t *dependency)
{
    return json_is_false(json_object_get(dependency, "up"));
}

static void print_health(const json_t *status)
{
    print_line("Server    actions-cached %s, started %s", text_in(status, "version"),
               phrase_of_age(number_in(status, "startedAt")).text);
    for (size_t index = 0; index < COUNT_OF(dependencies); index++) {
        const json_t *dependency = dependency_in(status, index);
        if (json_is_object(dependency))
            print_line("%-9s %s, %s%s", dependencies[index].label, text_in(dependency, "driver"),
                       is_down(dependency) ? "DOWN: " : "up", text_in(dependency, "problem"));
    }
}

static void print_failing_tasks(const json_t *status)
{
    size_t index = 0;
    const json_t *job = NULL;
    json_array_foreach (json_object_get(status, "jobs"), index, job)
        if (*text_in(job, "problem"))
            print_line("Failing   %s: %s", text_in(job, "name"), text_in(job, "problem"));
}

static void print_rules(const json_t *rules)
{
    if (json_is_object(rules))
        print_line("Rules     %s, loaded %s", text_in(rules, "file"),
                   phrase_of_age(number_in(rules, "loadedAt")).text);
    if (*text_in(rules, "problem"))
        print_line("Mistake   %s. The old rules still hold.", text_in(rules, "problem"));
}

static void print_unresolved_names(const json_t *status)
{
    size_t index = 0;
    const json_t *name = NULL;
    json_array_foreach (json_object_get(status, "unresolvedNames"), index, name)
        print_line("Name      %s cannot be resolved: %s", text_in(name, "entry"),
                   text_in(name, "problem"));
}

static double percent(int64_t part, int64_t whole)
{
    return 100.0 * (double)part / (double)whole;
}

static void print_usage(const json_t *usage)
{
    int64_t bytes = number_in(usage, "sizeBytes");
    int64_t budget = number_in(usage, "budgetBytes");
    printf("Stored    %s in %s", phrase_of_size(bytes).text,
           phrase_of_entries(number_in(usage, "entries")).text);
    if (budget > 0)
        printf(", %.0f%% of the Storage Budget of %s", percent(bytes, budget),
               phrase_of_size(budget).text);
    putchar('\n');
    if (number_in(usage, "deadEntries") > 0)
        print_line("Dead      %s in %s, which will be evicted first",
                   phrase_of_size(number_in(usage, "deadBytes")).text,
                   phrase_of_entries(number_in(usage, "deadEntries")).text);
    if (number_in(usage, "capacityBytes") > 0)
        print_line("Volume    %s free of %s", phrase_of_size(number_in(usage, "freeBytes")).text,
                   phrase_of_size(number_in(usage, "capacityBytes")).text);
    if (number_in(usage, "uploads") > 0)
        print_line("Uploads   %s unfinished, with %s so far",
                   phrase_of_count(number_in(usage, "uploads")).text,
                   phrase_of_size(number_in(usage, "uploadBytes")).text);
}

static void print_last_day(const json_t *day)
{
    int64_t lookups = number_in(day, "hits") + number_in(day, "misses");
    printf("Lookups   %s in the last day", phrase_of_count(lookups).text);
    if (lookups > 0)
        printf(", of which %s hit", phrase_of_hit_rate(day).text);
    printf("; %s downloaded\n", phrase_of_size(number_in(day, "downloadedBytes")).text);
    print_line("Saves     %s in the last day; %s uploaded",
               phrase_of_count(number_in(day, "saves")).text,
               phrase_of_size(number_in(day, "uploadedBytes")).text);
}

static void print_admitted(const json_t *repositories)
{
    static const struct column columns[] = {
        {"REPOSITORY", NULL, COLUMN_REPOSITORY},
        {"SIZE", "sizeBytes", COLUMN_SIZE},
        {"ENTRIES", "entries", COLUMN_COUNT},
        {"HIT RATE", NULL, COLUMN_HIT_RATE},
        {"DOWNLOADED", "downloadedBytes", COLUMN_SIZE},
        {"UPLOADED", "uploadedBytes", COLUMN_SIZE},
        {"LAST SEEN", "seenAt", COLUMN_AGE},
    };
    json_t *rows = json_deep_copy(repositories);
    size_t index = 0;
    json_t *row = NULL;
    json_array_foreach (rows, index, row)
        json_object_update(row, json_object_get(row, "activity"));
    print_table(columns, COUNT_OF(columns), rows);
    json_decref(rows);
}

static void print_repositories(const json_t *status)
{
    static const struct column refused[] = {
        {"REFUSED", NULL, COLUMN_REPOSITORY},
        {"LAST SEEN", "seenAt", COLUMN_AGE},
        {"ADD TO ALLOWED_REPOSITORIES", "allowWith", COLUMN_TEXT},
    };
    const json_t *largest = json_object_get(status, "largestRepositories");
    const json_t *turned_away = json_object_get(status, "refusedRepositories");

    putchar('\n');
    if (json_array_size(largest) > 0)
        print_admitted(largest);
    else
        puts("No job has used this server yet. To connect a runner, see connect-runner --help.");
    if (json_array_size(turned_away) > 0) {
        putchar('\n');
        print_table(refused, COUNT_OF(refused), turned_away);
    }
}

static void print_tools(const json_t *tools)
{
    static const struct column columns[] = {
        {"TOOL, SINCE THE START", "tool", COLUMN_TEXT},
        {"HIT RATE", NULL, COLUMN_HIT_RATE},
        {"HITS", "hits", COLUMN_COUNT},
        {"SAVES", "saves", COLUMN_COUNT},
        {"NOT KEPT", "notKept", COLUMN_COUNT},
    };
    if (json_array_size(tools) == 0)
        return;
    putchar('\n');
    print_table(columns, COUNT_OF(columns), tools);
}

static void print_gzip_savers(const json_t *savers)
{
    static const struct column columns[] = {
        {"SAVED WITH GZIP", NULL, COLUMN_REPOSITORY},
        {"RUNNER", "runner", COLUMN_TEXT},
        {"ENTRIES", "entries", COLUMN_COUNT},
        {"LAST SAVED", "savedAt", COLUMN_AGE},
    };
    if (json_array_size(savers) == 0)
        return;
    putchar('\n');
    print_table(columns, COUNT_OF(columns), savers);
    puts("Install zstd on these runners, or in their jobs' containers: it is much faster.");
}

static void print_status(const json_t *status)
{
    print_health(status);
    if (is_down(dependency_in(status, 0)))
        return; /* nearly every job fails with it, and the rest is unknown */
    print_failing_tasks(status);
    print_rules(json_object_get(status, "rules"));
    print_unresolved_names(status);
    print_usage(json_object_get(status, "usage"));
    print_last_day(json_object_get(status, "lastDay"));
    print_repositories(status);
    print_tools(json_object_get(status, "tools"));
    print_gzip_savers(json_object_get(status, "gzipSavers"));
}

static enum status show_status(struct management_client *client, struct error *error)
{
    json_t *answer = NULL;
    enum status status =
        management_client_show(client, "/status", "", print_status, &answer, error);
    for (size_t index = 0; status == STATUS_OK && index < COUNT_OF(dependencies); index++)
        if (is_down(dependency_in(answer, index)))
            status = answer_is_no(error);
    json_decref(answer);
    return status;
}

enum status command_status(const struct settings *settings, int argument_count, char **arguments,
                           struct error *error)
{
    static const struct management_option options[] = {{"json", OPTION_JSON, NULL}, {0}};
    return management_client_run(&(struct management_command){options, 0, show_status}, settings,
                                 argument_count, arguments, error);
}
