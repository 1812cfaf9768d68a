#include "catalog/installation.h"

#include "catalog/driver/sql.h"

#include <sys/param.h>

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
    int64_t silent_ms;
};

static void record_replica(struct session *session, const struct comparison *comparison)
{
    sql_run(session,
            "INSERT INTO cached_replicas VALUES ($1, $2, {now})"
            " ON CONFLICT (id) DO UPDATE SET store = excluded.store, seen_at = excluded.seen_at",
            TEXT(comparison->replica), TEXT(comparison->store));
    sql_run(session, "DELETE FROM cached_replicas WHERE seen_at < {now} - $1", INTEGER(DAY_MS));
}

static void find_disagreement(struct session *session, struct comparison *comparison)
{
    if (!sql_find(session,
                  "SELECT count(*), {now} - max(seen_at) FROM cached_replicas"
                  " WHERE id <> $1 AND store <> $2 AND seen_at > {now} - $3",
                  TEXT(comparison->replica), TEXT(comparison->store),
                  INTEGER(comparison->lately_ms)))
        return;
    comparison->disagreeing_replicas = sql_integer(session, 0);
    if (comparison->disagreeing_replicas > 0)
        comparison->silent_ms = MAX(sql_integer(session, 1), 0);
}

static enum status compare_stores(struct session *session, void *context)
{
    record_replica(session, context);
    find_disagreement(session, context);
    return STATUS_OK;
}

enum status catalog_compare_stores(struct catalog *catalog, const char *replica, const char *store,
                                   int64_t lately_ms, int64_t *disagreeing_replicas,
                                   struct error *error)
{
    struct comparison comparison = {replica, store, lately_ms, 0, -1};
    enum status status = catalog_run(catalog, WORK_WRITE, compare_stores, &comparison, error);
    *disagreeing_replicas = comparison.disagreeing_replicas;
    return status;
}

static enum status join_replicas(struct session *session, void *context)
{
    struct comparison *comparison = context;
    comparison->silent_ms = -1;
    /* This locks the row, so replicas that start together take turns. */
    sql_run_bare(session, "UPDATE cached_installation SET id = id");
    find_disagreement(session, comparison);
    if (comparison->disagreeing_replicas == 0)
        record_replica(session, comparison);
    return STATUS_OK;
}

enum status catalog_join_replicas(struct catalog *catalog, const char *replica, const char *store,
                                  int64_t lately_ms, int64_t *silent_ms, struct error *error)
{
    struct comparison comparison = {replica, store, lately_ms, 0, -1};
    enum status status = catalog_run(catalog, WORK_WRITE, join_replicas, &comparison, error);
    *silent_ms = comparison.silent_ms;
    return status;
}

static enum status read_store(struct session *session, void *context)
{
    struct known_store *store = context;
    sql_run_bare(session,
                 "SELECT store_id, store_address,"
                 " (SELECT count(*) FROM (SELECT 1 FROM cached_entries LIMIT 1) AS any_entry)"
                 " FROM cached_installation");
    if (!sql_next(session))
        return sql_fail(session, STATUS_UNAVAILABLE, "the table cached_installation is empty");
    sql_text(session, 0, store->id, sizeof store->id);
    sql_text(session, 1, store->address, sizeof store->address);
    store->has_entries = sql_integer(session, 2) > 0;
    return STATUS_OK;
}

enum status catalog_read_store(struct catalog *catalog, struct known_store *store,
                               struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_store, store, error);
}

enum status catalog_remember_store(struct catalog *catalog, const char *id, const char *address,
                                   struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "UPDATE cached_installation SET store_id = $1, store_address = $2",
                                 TEXT(id), BYTES(bytes_of_text(address)));
}
