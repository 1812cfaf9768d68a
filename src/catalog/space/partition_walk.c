#include "catalog/partition_walk.h"

#include "catalog/driver/sql.h"

struct walk_place walk_start(void)
{
    struct walk_place place = {.location = INT64_MAX};
    memset(&place.partition, 0xff, sizeof place.partition);
    return place;
}

static void read_entry(struct session *session, struct walked_entry *entry)
{
    struct victim *victim = &entry->victim;
    struct bytes partition = sql_bytes(session, 0);
    if (partition.size == sizeof entry->partition)
        memcpy(&entry->partition, partition.data, partition.size);
    *victim = (struct victim){.location = sql_integer(session, 1),
                              .size = sql_integer(session, 2),
                              .recency = sql_integer(session, 3)};
    sql_text(session, 4, victim->repository, sizeof victim->repository);
    sql_text(session, 5, victim->version, sizeof victim->version);
    sql_text(session, 6, entry->scope, sizeof entry->scope);
    sql_text(session, 7, entry->key, sizeof entry->key);
    sql_text(session, 8, entry->owner, sizeof entry->owner);
}

/* These are ranges of the index cached_entries_by_commit, read backwards. */
// clang-format off
#define WALK(range) \
    "SELECT shelf, location," \
    "  CASE WHEN $2 = 1 THEN (SELECT size FROM cached_locations WHERE number = entry.location) END," \
    "  (SELECT recency FROM cached_accesses WHERE location = entry.location)," \
    "  repository, version, scope, key, (SELECT owner FROM cached_callers WHERE id = repository)" \
    " FROM cached_entries AS entry WHERE length(shelf) > 0 AND " range \
    " ORDER BY shelf DESC, location DESC LIMIT $1"
// clang-format on

/* In two statements, since SQLite would seek by the partition alone for a comparison of both
 * columns, and so read a large partition from its start for every page. */
static enum status read_page(struct session *session, void *context)
{
    struct walk_page *page = context;
    const struct value partition = BYTES(BYTES_OF(page->after.partition));
    page->count = 0;
    sql_run(session, WALK("shelf = $3 AND location < $4"), INTEGER(WALK_PAGE_ENTRIES),
            INTEGER(page->wants_sizes), partition, INTEGER(page->after.location));
    while (sql_next(session))
        read_entry(session, &page->entries[page->count++]);
    sql_run(session, WALK("shelf < $3"), INTEGER(WALK_PAGE_ENTRIES - page->count),
            INTEGER(page->wants_sizes), partition);
    while (sql_next(session))
        read_entry(session, &page->entries[page->count++]);
    return STATUS_OK;
}

enum status catalog_walk_partitions(struct catalog *catalog, struct walk_page *page,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_page, page, error);
}
