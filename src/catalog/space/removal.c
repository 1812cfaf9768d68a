/* Choosing entries to remove, and removing them.
 *
 * Victims are chosen by a read that locks nothing, so an entry may be hit or replaced before it is
 * removed. The removal therefore checks each victim again, under its repository's lock. It deletes
 * the entry and sets the time at which its location may be reaped, and deletes no bytes. */
#include "catalog/removal.h"

#include "base/buildkit.h"
#include "base/tools.h"
#include "catalog/admin/journal_rows.h"
#include "catalog/rows.h"

#include <stdlib.h>

enum {
    SMALL_REPOSITORY_ENTRIES = 32 * 1024,
    VICTIMS_PER_ROUND_TRIP = 16,
};

/* Whether jobs that were just told of the entry may still download it. */
static bool keeps_hold(enum removal_reason reason)
{
    return reason == REMOVAL_EVICTED || reason == REMOVAL_OVER_REPOSITORY_BUDGET ||
           reason == REMOVAL_EXPIRED || reason == REMOVAL_REPLACED ||
           reason == REMOVAL_RULE_UNUSED || reason == REMOVAL_RULE_SURPLUS;
}

/* A build tool downloads in the same request that finds the entry. A longer hold would only let the
 * replaced copies of a much-written key pile up outside the budgets. */
static int64_t hold_of(const char *version)
{
    if (is_buildkit_version(version) || is_bazel_blob_version(version))
        return BUILDKIT_HOLD_MS;
    return is_tool_version(version) ? LEAST_HOLD_MS : HOLD_MS;
}

/* Does nothing if the entry is gone, or has changed since the victim was chosen. */
static void schedule_reaping(struct session *session, const struct victim *victim, bool is_held)
{
    int64_t hold_ms = hold_of(victim->version);
    sql_write(
        session,
        "UPDATE cached_locations SET hold_ms = $4, reap_at = CASE WHEN $2 = 0 THEN 0 ELSE {greatest}("
        "  {now} + $3, (SELECT accessed_at + $4 FROM cached_accesses WHERE location = $1))"
        " END, held_for = (SELECT repository FROM cached_entries WHERE location = $1)"
        " WHERE number = $1 AND reap_at IS NULL AND ($5 = 0 OR object < 0)"
        "  AND ($6 = 0 OR $6 = (SELECT recency FROM cached_accesses WHERE location = $1))",
        INTEGER(victim->location), INTEGER(is_held), INTEGER(LEAST_HOLD_MS), INTEGER(hold_ms),
        INTEGER(victim->only_if_unmerged), INTEGER(victim->recency));
}

/* Only this transaction can see a location that is to be reaped and still has its entry. */
static void find_scheduled(struct session *session, const struct victim *victims, size_t count)
{
    static const char sql[] =
        "SELECT location, (SELECT size FROM cached_locations WHERE number = location), on_other_ref,"
        "  (SELECT died_at FROM cached_accesses WHERE location = entry.location)"
        " FROM cached_entries AS entry"
        " WHERE location IN ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)"
        "  AND (SELECT reap_at FROM cached_locations WHERE number = location) IS NOT NULL";
    struct value locations[VICTIMS_PER_ROUND_TRIP];
    for (size_t index = 0; index < COUNT_OF(locations); index++)
        locations[index] = INTEGER(index < count ? victims[index].location : 0);
    sql_start(session, &(struct query){sql, QUERY_ONCE, locations, COUNT_OF(locations), 1});
}

static void retire_few(struct session *session, struct victim *victims, size_t count,
                       enum removal_reason reason)
{
    bool is_dead[VICTIMS_PER_ROUND_TRIP] = {false};
    for (size_t index = 0; index < count; index++) {
        victims[index].removed = false;
        schedule_reaping(session, &victims[index], keeps_hold(reason));
    }

    for (find_scheduled(session, victims, count); sql_next(session);) {
        size_t index = 0;
        while (index + 1 < count && victims[index].location != sql_integer(session, 0))
            index++;
        victims[index].removed = true;
        victims[index].size = sql_integer(session, 1);
        victims[index].is_on_other_ref = sql_integer(session, 2);
        is_dead[index] = sql_integer(session, 3);
    }

    for (size_t index = 0; index < count; index++) {
        const struct victim *victim = &victims[index];
        const struct value location = INTEGER(victim->location);
        if (!victim->removed)
            continue;
        if (victim->is_on_other_ref)
            other_refs_adjust(session, victim->location, -victim->size);
        if (is_dead[index])
            sql_write(session, "UPDATE cached_accesses SET died_at = 0 WHERE location = $1",
                      location);
        if (keeps_hold(reason) && is_bazel_blob_version(victim->version))
            sql_write(session,
                      "INSERT INTO cached_held_blobs"
                      " SELECT location, repository, key FROM cached_entries WHERE location = $1",
                      location);
        removal_record(session, victim, reason);
        sql_write(session, "DELETE FROM cached_entries WHERE location = $1", location);
    }
}

void entries_retire(struct session *session, struct victim *victims, size_t count,
                    enum removal_reason reason)
{
    for (size_t done = 0; done < count; done += VICTIMS_PER_ROUND_TRIP) {
        size_t left = count - done;
        retire_few(session, victims + done,
                   left < VICTIMS_PER_ROUND_TRIP ? left : VICTIMS_PER_ROUND_TRIP, reason);
    }
}

struct removal {
    struct victim *victims;
    size_t count;
    enum removal_reason reason;
};

/* Takes the victims of one repository from the front, and returns how many those were. */
static size_t remove_from_repository(struct session *session, struct victim *victims, size_t count,
                                     enum removal_reason reason)
{
    const char *repository = victims[0].repository;
    const char *raised_version = NULL;
    int64_t bytes = 0;
    int64_t entries = 0;
    size_t taken = 0;

    while (taken < count && strcmp(victims[taken].repository, repository) == 0)
        taken++;
    repository_adjust(session, repository, 0, 0);
    entries_retire(session, victims, taken, reason);
    for (const struct victim *victim = victims; victim < victims + taken; victim++) {
        if (!victim->removed)
            continue;
        bytes += victim->size;
        entries++;
        if (!raised_version || strcmp(raised_version, victim->version) != 0)
            generation_raise(session, repository, victim->version);
        raised_version = victim->version;
    }
    repository_adjust(session, repository, -bytes, -entries);
    return taken;
}

static enum status remove_entries(struct session *session, void *context)
{
    const struct removal *removal = context;
    for (size_t done = 0; done < removal->count;)
        done += remove_from_repository(session, removal->victims + done, removal->count - done,
                                       removal->reason);
    return STATUS_OK;
}

static int by_repository_and_version(const void *left, const void *right)
{
    const struct victim *one = left;
    const struct victim *other = right;
    int order = strcmp(one->repository, other->repository);
    return order != 0 ? order : strcmp(one->version, other->version);
}

enum status catalog_remove_entries(struct catalog *catalog, struct victim *victims, size_t count,
                                   enum removal_reason reason, struct error *error)
{
    qsort(victims, count, sizeof *victims, by_repository_and_version);
    return catalog_run(catalog, WORK_WRITE, remove_entries,
                       &(struct removal){victims, count, reason}, error);
}

#define VICTIM_COLUMNS                                                                   \
    "entry.location, (SELECT size FROM cached_locations WHERE number = entry.location)," \
    " entry.repository, entry.version"

/* Reads VICTIM_COLUMNS, and after them the Cache Recency that the victim must keep, or 0. */
static void read_victim(struct session *session, struct victim *victim)
{
    *victim = (struct victim){.location = sql_integer(session, 0),
                              .size = sql_integer(session, 1),
                              .recency = sql_integer(session, 4)};
    sql_text(session, 2, victim->repository, sizeof victim->repository);
    sql_text(session, 3, victim->version, sizeof victim->version);
}

struct victim_search {
    int64_t location;
    const struct recency_walk *walk;
    void *found;
};

static enum status find_victim(struct session *session, void *context)
{
    const struct victim_search *search = context;
    if (!sql_find(session,
                  "SELECT " VICTIM_COLUMNS ", 0 FROM cached_entries AS entry WHERE location = $1",
                  INTEGER(search->location)))
        return sql_fail(session, STATUS_ABSENT, "the entry is gone");
    read_victim(session, search->found);
    return STATUS_OK;
}

enum status catalog_find_victim(struct catalog *catalog, int64_t location, struct victim *victim,
                                struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_victim,
                       &(struct victim_search){.location = location, .found = victim}, error);
}

/* Where a repository's walk can begin: its least Cache Recency if it is small, else 0. Reading its
 * own entries costs much less than passing over all the older ones of other repositories. */
static int64_t find_walk_start(struct session *session, const char *repository)
{
    bool found = sql_find(
        session,
        "SELECT count(*), min((SELECT recency FROM cached_accesses WHERE location = own.location))"
        " FROM (SELECT location FROM cached_entries WHERE repository = $1 ORDER BY key LIMIT $2)"
        " AS own",
        TEXT(repository), INTEGER(SMALL_REPOSITORY_ENTRIES));
    return found && sql_integer(session, 0) < SMALL_REPOSITORY_ENTRIES ? sql_integer(session, 1)
                                                                       : 0;
}

/* Dead entries have an index of their own, which needs its condition written out. */
#define FOR_KIND(walk, statement) \
    ((walk)->kind == WALK_DEAD ? statement("died_at > 0") : statement("TRUE"))

#define STRETCH_END(condition)                                                                \
    "SELECT recency FROM cached_accesses WHERE (recency, location) > ($1, $2) AND " condition \
    " ORDER BY recency, location LIMIT 1 OFFSET $3"

static int64_t find_stretch_end(struct session *session, const struct recency_walk *walk)
{
    bool found = *walk->repository &&
                 sql_find(session, FOR_KIND(walk, STRETCH_END), INTEGER(walk->after_recency),
                          INTEGER(walk->after_location), INTEGER(RECENCY_STRETCH));
    return found ? sql_integer(session, 0) : 0;
}

#define OF_ITS_REPOSITORY(column) \
    "(SELECT " column " FROM cached_repositories WHERE id = entry.repository)"

/* SQLite keeps the order of a CROSS JOIN, and so walks the index on recency. */
// clang-format off
#define LEAST_RECENT(condition) \
    "SELECT " VICTIM_COLUMNS ", recency, {now} - recency, on_other_ref, " \
        OF_ITS_REPOSITORY("bytes") ", " OF_ITS_REPOSITORY("other_ref_bytes") \
    " FROM cached_accesses AS access CROSS JOIN cached_entries AS entry" \
    " WHERE entry.location = access.location AND (recency, access.location) > ($1, $2)" \
    "  AND " condition " AND ($11 = 0 OR died_at = 0) AND ($3 = '' OR entry.repository = $3)" \
    "  AND recency <= $4 AND recency <= $5" \
    "  AND ($7 = 0 OR entry.version NOT IN ($8, '" BAZEL_BLOB_VERSION "')" \
    "   OR accessed_at <= {now} - $9)" \
    "  AND ($12 = 0 OR (SELECT " IS_IN_STORE " FROM cached_locations WHERE number = entry.location))" \
    "  AND NOT " LIVE_LEASE_ON("access.location", "$10 = 0") \
    " ORDER BY recency, access.location LIMIT $6"
// clang-format on

static enum status find_least_recent(struct session *session, void *context)
{
    const struct victim_search *search = context;
    struct recency_walk walk = *search->walk;
    struct victims *victims = search->found;

    if (*walk.repository && walk.after_recency == 0 && walk.kind != WALK_DEAD)
        walk.after_recency = find_walk_start(session, walk.repository);
    victims->stretch_end = find_stretch_end(session, &walk);
    sql_run(session, FOR_KIND(&walk, LEAST_RECENT), INTEGER(walk.after_recency),
            INTEGER(walk.after_location), TEXT(walk.repository),
            INTEGER(walk.unused_since ? walk.unused_since : INT64_MAX),
            INTEGER(victims->stretch_end ? victims->stretch_end : INT64_MAX), INTEGER(VICTIM_BATCH),
            INTEGER(walk.spares_buildkit_hits), TEXT(BUILDKIT_VERSION), INTEGER(BUILDKIT_HOLD_MS),
            INTEGER(walk.takes_leased), INTEGER(walk.kind == WALK_LIVE),
            INTEGER(walk.spares_small_payloads));
    for (victims->count = 0; sql_next(session); victims->count++) {
        struct victim *victim = &victims->items[victims->count];
        read_victim(session, victim);
        victim->idle_ms = sql_integer(session, 5);
        victim->is_on_other_ref = sql_integer(session, 6);
        victim->repository_bytes = sql_integer(session, 7);
        victim->repository_other_ref_bytes = sql_integer(session, 8);
    }
    return STATUS_OK;
}

enum status catalog_least_recent(struct catalog *catalog, const struct recency_walk *walk,
                                 struct victims *victims, struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_least_recent,
                       &(struct victim_search){.walk = walk, .found = victims}, error);
}

static enum status find_committed_after(struct session *session, void *context)
{
    const struct victim_search *search = context;
    sql_run(session, "UPDATE cached_locations SET reap_at = 0 WHERE reap_at > 0 AND number > $1",
            INTEGER(search->location));
    sql_run(session,
            "SELECT " VICTIM_COLUMNS ", 0 FROM cached_entries AS entry WHERE location > $1"
            " ORDER BY location LIMIT $2",
            INTEGER(search->location), INTEGER(VICTIM_BATCH));
    struct victims *victims = search->found;
    for (victims->count = 0; sql_next(session); victims->count++)
        read_victim(session, &victims->items[victims->count]);
    return STATUS_OK;
}

enum status catalog_committed_after(struct catalog *catalog, int64_t number,
                                    struct victims *victims, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, find_committed_after,
                       &(struct victim_search){.location = number, .found = victims}, error);
}
