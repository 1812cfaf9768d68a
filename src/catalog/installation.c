#include "catalog/installation.h"

#include "catalog/driver/sql.h"

enum status catalog_token_epoch(struct catalog *catalog, int64_t increase, int64_t *epoch,
                                struct error *error)
{
    if (increase == 0)
        return catalog_run_query(
            catalog, WORK_READ,
            &(struct query){.sql = "SELECT token_epoch FROM cached_installation", .set_count = 1},
            epoch, error);
    return catalog_run_statement(
        catalog, WORK_WRITE, epoch, error,
        "UPDATE cached_installation SET token_epoch = token_epoch + $1 RETURNING token_epoch",
        INTEGER(increase));
}

static enum status read_sync_state(struct session *session, void *context)
{
    struct sync_state *state = context;
    sql_run_bare(session,
                 "SELECT boot_id, synced_through, (SELECT max(number) FROM cached_locations)"
                 " FROM cached_installation");
    if (!sql_next(session))
        return sql_fail(session, STATUS_UNAVAILABLE, "the table cached_installation is empty");
    sql_text(session, 0, state->boot_id, sizeof state->boot_id);
    state->synced_through = sql_integer(session, 1);
    state->newest_location = sql_integer(session, 2);
    return STATUS_OK;
}

enum status catalog_read_sync_state(struct catalog *catalog, struct sync_state *state,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_sync_state, state, error);
}

enum status catalog_mark_synced(struct catalog *catalog, const char *boot_id, int64_t through,
                                struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "UPDATE cached_installation SET boot_id = $1, synced_through = $2",
                                 TEXT(boot_id), INTEGER(through));
}

struct comparison {
    const char *replica;
    const char *store;
    int64_t lately_ms;
    int64_t disagreeing_replicas;
};

static enum status compare_stores(struct session *session, void *context)
{
    struct comparison *comparison = context;
    sql_run(session,
            "INSERT INTO cached_replicas VALUES ($1, $2, {now})"
            " ON CONFLICT (id) DO UPDATE SET store = excluded.store, seen_at = excluded.seen_at",
            TEXT(comparison->replica), TEXT(comparison->store));
    sql_run(session, "DELETE FROM cached_replicas WHERE seen_at < {now} - $1", INTEGER(DAY_MS));
    if (sql_find(session,
                 "SELECT count(*) FROM cached_replicas WHERE store <> $1 AND seen_at > {now} - $2",
                 TEXT(comparison->store), INTEGER(comparison->lately_ms)))
        comparison->disagreeing_replicas = sql_integer(session, 0);
    return STATUS_OK;
}

enum status catalog_compare_stores(struct catalog *catalog, const char *replica, const char *store,
                                   int64_t lately_ms, int64_t *disagreeing_replicas,
                                   struct error *error)
{
    struct comparison comparison = {replica, store, lately_ms, 0};
    enum status status = catalog_run(catalog, WORK_WRITE, compare_stores, &comparison, error);
    *disagreeing_replicas = comparison.disagreeing_replicas;
    return status;
}
