#include "plan.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crypto.h"
#include "base/text.h"
#include "keys.h"

enum work {
    WORK_LOOKUP,
    WORK_SAVE,
    WORK_RESTORE,
    WORK_ROUND_TRIP
};

static const char usage[] =
    "Usage: load-generator lookup|save|restore|round-trip URL [OPTION]...\n"
    "       load-generator front PORT DELAY_MILLISECONDS BYTES_A_SECOND\n"
    "\n"
    "Puts load on the cache server at URL as ACTIONS_RUNTIME_TOKEN, and prints a JSON report.\n"
    "Stops at the first wrong reply. Certificates are not checked.\n"
    "\n"
    "  --protocol NAME   json (default), protobuf, v1, or webdav or tool for bare PUT and GET\n"
    "  --reconnect       with tool, make a new connection for each request\n"
    "  --key PATTERN     the key; give more for restore keys. {entry} and {group} stand for\n"
    "                    an entry and its group, {unique} for text that never repeats\n"
    "  --entries N       go through N entries in turn (1), starting with number --first N (0)\n"
    "  --random          take them at random instead\n"
    "  --expect WHAT     hit (default), miss, or either, which also skips keys already saved\n"
    "  --size BYTES      of each payload (1)\n"
    "  --block BYTES     save in blocks\n"
    "  --range BYTES     restore in ranges\n"
    "  --jobs N          operations at once (1)\n"
    "  --streams N       connections of each job, for its blocks or ranges (1)\n"
    "  --threads N       (1)\n"
    "  --count N         start no more than N operations\n"
    "  --milliseconds N  start none after this long (10000)\n";

static const struct option options[] = {
    {"protocol", required_argument, NULL, 'p'},
    {"key", required_argument, NULL, 'k'},
    {"entries", required_argument, NULL, 'e'},
    {"first", required_argument, NULL, 'f'},
    {"random", no_argument, NULL, 'R'},
    {"reconnect", no_argument, NULL, 'C'},
    {"expect", required_argument, NULL, 'x'},
    {"size", required_argument, NULL, 's'},
    {"block", required_argument, NULL, 'b'},
    {"range", required_argument, NULL, 'r'},
    {"jobs", required_argument, NULL, 'j'},
    {"streams", required_argument, NULL, 'S'},
    {"threads", required_argument, NULL, 't'},
    {"count", required_argument, NULL, 'c'},
    {"milliseconds", required_argument, NULL, 'm'},
    {0},
};

static const char *const work_names[] = {"lookup", "save", "restore", "round-trip", NULL};
static const char *const protocol_names[] = {"json", "protobuf", "v1", "webdav", "tool", NULL};
static const char *const expectation_names[] = {"hit", "miss", "either", NULL};

static _Noreturn void exit_with_usage(void)
{
    (void)fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static unsigned choose(const char *name, const char *const *choices, const char *text)
{
    for (unsigned index = 0; choices[index]; index++)
        if (strcmp(choices[index], text) == 0)
            return index;
    errx(EXIT_USAGE, "unknown %s \"%s\"", name, text);
}

uint64_t plan_number(const char *name, const char *text)
{
    int64_t value = 0;
    if (!parse_count(text, &value))
        errx(EXIT_USAGE, "%s must be a whole number, not \"%s\"", name, text);
    return (uint64_t)value;
}

static void add_key(struct plan *plan, const char *pattern)
{
    if (plan->key_count == PLAN_MAX_KEYS)
        errx(EXIT_USAGE, "more than %d keys", PLAN_MAX_KEYS);
    if (!key_pattern_is_valid(pattern))
        errx(EXIT_USAGE, "key \"%s\" may hold only letters, digits, -._ and placeholders", pattern);
    plan->keys[plan->key_count++] = pattern;
}

static uint64_t *number_of(struct plan *plan, int letter)
{
    switch (letter) {
    case 'e':
        return &plan->entries;
    case 'f':
        return &plan->first_entry;
    case 's':
        return &plan->payload_bytes;
    case 'b':
        return &plan->block_bytes;
    case 'r':
        return &plan->range_bytes;
    case 'j':
        return &plan->jobs;
    case 'S':
        return &plan->streams;
    case 't':
        return &plan->threads;
    case 'c':
        return &plan->max_operations;
    case 'm':
        return &plan->max_milliseconds;
    default:
        exit_with_usage();
    }
}

static void read_options(struct plan *plan, int count, char **arguments)
{
    int letter = 0;
    int index = 0;
    while ((letter = getopt_long(count, arguments, "", options, &index)) != -1) {
        if (letter == 'p') {
            plan->protocol = choose("protocol", protocol_names, optarg);
        } else if (letter == 'x') {
            plan->expectation = choose("expectation", expectation_names, optarg);
        } else if (letter == 'k') {
            add_key(plan, optarg);
        } else if (letter == 'C') {
            plan->reconnects = true;
        } else if (letter == 'R') {
            plan->random_order = true;
        } else {
            uint64_t *number = number_of(plan, letter);
            *number = plan_number(options[index].name, optarg);
        }
    }
}

static void list_steps(struct plan *plan, enum work work)
{
    bool api = plan->protocol != PROTOCOL_WEBDAV && plan->protocol != PROTOCOL_TOOL;
    bool saves = work == WORK_SAVE || work == WORK_ROUND_TRIP;
    const bool wanted[STEP_COUNT] = {
        [STEP_RESERVE] = saves && api,
        [STEP_SEND] = saves,
        [STEP_LIST] = saves && api && plan->protocol != PROTOCOL_V1 && plan->block_bytes > 0,
        [STEP_FINALIZE] = saves && api,
        [STEP_LOOKUP] = work != WORK_SAVE && api,
        [STEP_FETCH] = work == WORK_RESTORE || work == WORK_ROUND_TRIP,
    };
    for (unsigned step = 0; step < STEP_COUNT; step++)
        if (wanted[step])
            plan->steps[plan->step_count++] = step;
    if (plan->step_count == 0)
        errx(EXIT_USAGE, "this protocol has no lookups");
}

struct plan plan_parse(int count, char **arguments)
{
    const char *token = getenv("ACTIONS_RUNTIME_TOKEN");
    struct plan plan = {
        .token = token ? token : "",
        .entries = 1,
        .payload_bytes = 1,
        .threads = 1,
        .jobs = 1,
        .streams = 1,
        .max_operations = UINT64_MAX,
        .max_milliseconds = 10000,
    };
    read_options(&plan, count, arguments);
    if (count - optind != 2)
        exit_with_usage();
    list_steps(&plan, choose("work", work_names, arguments[optind]));
    plan.url = arguments[optind + 1];

    if (!*plan.url || plan.url[strlen(plan.url) - 1] != '/')
        errx(EXIT_USAGE, "the URL must end in a slash");
    if (!plan.entries || !plan.payload_bytes || !plan.threads || !plan.jobs || !plan.streams)
        errx(EXIT_USAGE, "entries, size, threads, jobs and streams must be at least 1");
    if (plan.key_count == 0)
        add_key(&plan, "{entry}");
    if (plan.threads > plan.jobs)
        plan.threads = plan.jobs;
    random_fill(&plan.salt, sizeof plan.salt);
    return plan;
}

uint64_t plan_requests(const struct plan *plan, enum step step)
{
    if (step == STEP_SEND && plan->block_bytes > 0)
        return (plan->payload_bytes - 1) / plan->block_bytes + 1;
    if (step == STEP_FETCH && plan->range_bytes > 0)
        return (plan->payload_bytes - 1) / plan->range_bytes + 1;
    return 1;
}
