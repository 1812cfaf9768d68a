#include "catalog/usage.h"

#include "base/memory.h"
#include "catalog/rows.h"

#include <stdlib.h>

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

enum status catalog_record_accesses(struct catalog *catalog, const struct access *accesses,
                                    size_t count, struct error *error)
{
    enum {
        WIDTH = 3
    };
    /* Sent as ages, so that the times stored are all by the database's clock. */
    int64_t now = clock_now(catalog->driver->runtime->clock);
    struct value *arguments = reallocate(NULL, count * WIDTH, sizeof *arguments);
    for (size_t index = 0; index < count; index++) {
        arguments[index * WIDTH] = INTEGER(accesses[index].location);
        arguments[index * WIDTH + 1] = INTEGER(now - accesses[index].at);
        arguments[index * WIDTH + 2] = INTEGER(accesses[index].hits);
    }
    const struct query query = {
        "UPDATE cached_accesses SET recency = {greatest}(recency, {now} - $2),"
        " accessed_at = {greatest}(accessed_at, {now} - $2), hits = hits + $3 WHERE location = $1",
        QUERY_EACH, arguments, WIDTH, count};
    enum status status = catalog_run_query(catalog, WORK_WRITE, &query, NULL, error);
    free(arguments);
    return status;
}

enum status catalog_usage(struct catalog *catalog, const char *repository, int64_t *bytes,
                          struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_READ, bytes, error,
        "SELECT sum(bytes) FROM cached_repositories WHERE $1 = '' OR id = $1", TEXT(repository));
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
