#include "catalog/usage.h"

#include "catalog/rows.h"

int64_t repository_adjust(struct session *session, const char *repository, int64_t bytes,
                          int64_t entries)
{
    bool found = sql_find(session,
                          "INSERT INTO cached_repositories (id, bytes, entries) VALUES ($1, $2, $3)"
                          " ON CONFLICT (id) DO UPDATE SET bytes = cached_repositories.bytes + $2,"
                          "  entries = cached_repositories.entries + $3"
                          " RETURNING bytes",
                          TEXT(repository), INTEGER(bytes), INTEGER(entries));
    return found ? sql_integer(session, 0) : 0;
}

void other_refs_adjust(struct session *session, int64_t location, int64_t bytes)
{
    sql_write(session,
              "UPDATE cached_repositories SET other_ref_bytes = other_ref_bytes + $2"
              " WHERE id = (SELECT repository FROM cached_entries WHERE location = $1)",
              INTEGER(location), INTEGER(bytes));
}

struct access_list {
    const struct access *items;
    size_t count;
};

static enum status record_accesses(struct session *session, void *context)
{
    const struct access_list *list = context;
    /* Times are sent as ages, so that those stored are all by the database's clock. */
    int64_t now = clock_now(session->driver->runtime->clock);
    for (const struct access *access = list->items; access < list->items + list->count; access++)
        sql_write(session,
                  "UPDATE cached_accesses SET recency = {greatest}(recency, {now} - $2),"
                  "  accessed_at = {greatest}(accessed_at, {now} - $2), hits = hits + $3,"
                  "  died_at = CASE WHEN {now} - $2 > died_at THEN 0 ELSE died_at END"
                  " WHERE location = $1",
                  INTEGER(access->location), INTEGER(now - access->at), INTEGER(access->hits));
    return STATUS_OK;
}

enum status catalog_record_accesses(struct catalog *catalog, const struct access *accesses,
                                    size_t count, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, record_accesses, &(struct access_list){accesses, count},
                       error);
}

enum status catalog_usage(struct catalog *catalog, const char *repository, int64_t *bytes,
                          struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_READ, bytes, error,
        "SELECT sum(bytes) FROM cached_repositories WHERE $1 = '' OR id = $1", TEXT(repository));
}

#define STORE_USAGE                                             \
    "(SELECT coalesce(sum(bytes), 0) FROM cached_repositories)" \
    " - (SELECT coalesce(sum(bytes), 0) FROM cached_small_totals)"

enum status catalog_store_usage(struct catalog *catalog, int64_t *bytes, struct error *error)
{
    return catalog_run_query(catalog, WORK_READ,
                             &(struct query){.sql = "SELECT " STORE_USAGE, .set_count = 1}, bytes,
                             error);
}

enum status catalog_peak_usage(struct catalog *catalog, bool starts_again, int64_t *bytes,
                               struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, bytes, error,
                                 "UPDATE cached_installation SET peak_usage = {greatest}("
                                 "  CASE WHEN $1 = 0 THEN peak_usage ELSE 0 END, " STORE_USAGE ")"
                                 " RETURNING peak_usage",
                                 INTEGER(starts_again));
}

static enum status total_repositories(struct session *session, void *context)
{
    struct repository_totals *totals = context;
    sql_run_bare(session, "SELECT count(*), sum(bytes) FROM cached_repositories WHERE bytes > 0");
    if (sql_next(session))
        *totals = (struct repository_totals){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

enum status catalog_total_repositories(struct catalog *catalog, struct repository_totals *totals,
                                       struct error *error)
{
    return catalog_run(catalog, WORK_READ, total_repositories, totals, error);
}

struct repository_search {
    int64_t bytes;
    char *repository;
};

static enum status next_repository_over(struct session *session, void *context)
{
    const struct repository_search *search = context;
    if (!sql_find(session,
                  "SELECT id FROM cached_repositories WHERE id > $1 AND bytes > $2"
                  " ORDER BY id LIMIT 1",
                  TEXT(search->repository), INTEGER(search->bytes)))
        return sql_fail(session, STATUS_ABSENT, "no further repository is over its budget");
    sql_text(session, 0, search->repository, REPOSITORY_MAX_BYTES + 1);
    return STATUS_OK;
}

enum status catalog_next_repository_over(struct catalog *catalog, int64_t bytes,
                                         char repository[REPOSITORY_MAX_BYTES + 1],
                                         struct error *error)
{
    struct repository_search search = {.bytes = bytes};
    search.repository = repository;
    return catalog_run(catalog, WORK_READ, next_repository_over, &search, error);
}
