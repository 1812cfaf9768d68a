/* Each repository starts with a build of its default branch. Pull requests open at random times
 * and get three pushes on average. One in ten changes the lockfile, and most are merged, which is a
 * push to the default branch. A byte here stands for about 100 KB, so that a replay is quick. */
#include "month.h"

#include "base/clock.h"
#include "support/dice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define JOB_MS (10 * MINUTE_MS)

enum {
    ANOTHER_PUSH_PERCENT = 67,
    LOCKFILE_PERCENT = 10,
    MERGED_PERCENT = 85,
    SMALLEST_BYTES = 500,
    MONOREPO_BYTES = 16000,
};

static const struct workload workloads[] = {
    {"uneven", 60, 150, .is_uneven = true, .hours_between_pushes = 4},
    {"slow-reviews", 60, 150, .is_uneven = true, .hours_between_pushes = 24},
    {"even", 20, 150, .hours_between_pushes = 4},
    {"monorepo", 100, 150, .monorepo_percent = 50, .hours_between_pushes = 4},
    {"hoarders", 100, 150, .monorepo_percent = 20, .small_ones_hoard = true,
     .hours_between_pushes = 4},
};

const struct workload *workload_called(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(workloads); index++)
        if (strcmp(workloads[index].name, name) == 0)
            return &workloads[index];
    return NULL;
}

struct maker {
    const struct workload *workload;
    uint64_t seed;
    struct dice dice;
    struct month month;
};

static bool happens(struct maker *maker, int percent)
{
    return roll(&maker->dice, 100) < percent;
}

/* Above 0 and below 1. */
static double fraction(struct dice *dice)
{
    const int sides = 1 << 30;
    return (roll(dice, sides) + 0.5) / sides;
}

static int64_t random_wait_ms(struct maker *maker)
{
    return (int64_t)(-log(fraction(&maker->dice)) *
                     (double)(maker->workload->hours_between_pushes * HOUR_MS));
}

static int choose_repository(struct maker *maker)
{
    const struct workload *workload = maker->workload;
    if (workload->monorepo_percent > 0)
        return happens(maker, workload->monorepo_percent)
                   ? 0
                   : 1 + roll(&maker->dice, workload->repositories - 1);
    for (;;) {
        int repository = roll(&maker->dice, workload->repositories);
        if (!workload->is_uneven || roll(&maker->dice, repository + 1) == 0)
            return repository;
    }
}

/* A repository's sizes follow from the seed, and differ by up to a factor of 8. */
static struct push push_to(const struct maker *maker, int repository)
{
    if (repository == 0 && maker->workload->monorepo_percent > 0)
        return (struct push){.dependencies_bytes = MONOREPO_BYTES, .build_bytes = MONOREPO_BYTES};
    struct dice dice = {(maker->seed + (uint64_t)repository) * UINT64_C(0x9e3779b97f4a7c15)};
    struct push push = {.repository = repository, .hoards = maker->workload->small_ones_hoard};
    push.dependencies_bytes = (int64_t)(SMALLEST_BYTES * pow(8, fraction(&dice)));
    push.build_bytes = (int64_t)(SMALLEST_BYTES * pow(8, fraction(&dice)));
    return push;
}

static void add_event(struct maker *maker, struct event event)
{
    if (event.at < MONTH_DAYS * DAY_MS)
        buffer_append(&maker->month.events, &event, sizeof event);
}

static void add_job(struct maker *maker, int64_t at, struct push push)
{
    if (at >= MONTH_DAYS * DAY_MS)
        return;
    push.commit = maker->month.commits++;
    add_event(maker, (struct event){at, JOB_STARTS, push});
    add_event(maker, (struct event){at + JOB_MS, JOB_ENDS, push});
    maker->month.written_bytes += push.build_bytes * (push.hoards ? 2 : 1);
    if (push.lockfile && (push.is_first || !push.pull_request))
        maker->month.written_bytes += push.dependencies_bytes;
}

static void add_pull_request(struct maker *maker, int number)
{
    struct push push = push_to(maker, choose_repository(maker));
    int64_t at = JOB_MS + (int64_t)(fraction(&maker->dice) * (double)(MONTH_DAYS * DAY_MS));
    push.pull_request = number;
    push.lockfile = happens(maker, LOCKFILE_PERCENT) ? number : 0;
    push.is_first = true;
    do {
        add_job(maker, at, push);
        push.is_first = false;
        at += JOB_MS + 1 + random_wait_ms(maker);
    } while (happens(maker, ANOTHER_PUSH_PERCENT));

    add_event(maker, (struct event){at, PULL_REQUEST_CLOSES, push});
    push.pull_request = 0;
    if (happens(maker, MERGED_PERCENT))
        add_job(maker, at, push);
}

static int by_time(const void *left, const void *right)
{
    const struct event *one = left;
    const struct event *other = right;
    if (one->at != other->at)
        return one->at < other->at ? -1 : 1;
    return one->push.commit - other->push.commit;
}

struct month month_make(const struct workload *workload, uint64_t seed)
{
    struct maker maker = {workload, seed, {seed}, {.events = buffer_with_limit(SIZE_MAX)}};
    for (int repository = 0; repository < workload->repositories; repository++) {
        struct push push = push_to(&maker, repository);
        push.is_first = true;
        add_job(&maker, 0, push);
    }
    for (int number = 1; number <= workload->pull_requests_a_day * MONTH_DAYS; number++)
        add_pull_request(&maker, number);

    struct buffer *events = &maker.month.events;
    qsort(events->data, events->size / sizeof(struct event), sizeof(struct event), by_time);
    return maker.month;
}
