/* An Upload's row: reserving it, keeping it alive and dropping it. */
#include "catalog/uploads.h"

#include "catalog/admin/journal_rows.h"
#include "catalog/rows.h"
#include "catalog/small_payloads.h"

bool upload_delete(struct session *session, struct location_id upload)
{
    const struct value id = BYTES(BYTES_OF(upload));
    bool existed = sql_run(session, "DELETE FROM cached_uploads WHERE id = $1", id) > 0;
    sql_write(session, "DELETE FROM cached_blocks WHERE upload = $1", id);
    sql_write(session, "DELETE FROM cached_part_checksums WHERE upload = $1", id);
    return existed;
}

static bool drop_unfinished(struct session *session, struct location_id upload,
                            enum removal_reason reason)
{
    abandonment_record(session, upload, reason);
    small_block_delete(session, upload);
    return upload_delete(session, upload);
}

static bool insert_upload(struct session *session, const struct new_upload *upload,
                          struct value partition, struct value key)
{
    const struct job *job = upload->job;
    return sql_run(
               session,
               "INSERT INTO cached_uploads (id, started_at, active_at, shelf, key, repository,"
               "  scope, version, job, repository_name, run, workflow, actor, client, host, runner,"
               "  headers)"
               " VALUES ($1, {now}, {now}, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,"
               "  $15)"
               " ON CONFLICT DO NOTHING",
               BYTES(BYTES_OF(upload->id)), partition, key, TEXT(upload->name.repository),
               TEXT(upload->name.scope), TEXT(upload->name.version), BYTES(BYTES_OF(job->id)),
               TEXT(job->repository_name), TEXT(job->run), TEXT(job->workflow), TEXT(job->actor),
               TEXT(upload->client), TEXT(upload->host), TEXT(upload->runner),
               TEXT(or_empty(upload->tool_headers))) > 0;
}

static bool take_over(struct session *session, struct new_upload *upload, struct value partition,
                      struct value key)
{
    if (sql_find(session,
                 "SELECT id, {now} - active_at FROM cached_uploads"
                 " WHERE shelf = $1 AND key = $2 {for_update}",
                 partition, key)) {
        struct location_id holder = sql_location_id(session, 0);
        if (location_id_equal(holder, upload->id))
            return true; /* this work's own first run */
        if (sql_integer(session, 1) < upload->takeover_idle_ms)
            return false;
        upload->taken_over = holder;
        upload->took_over = drop_unfinished(session, holder, REMOVAL_ABANDONED);
    }
    return insert_upload(session, upload, partition, key);
}

static enum status reserve(struct session *session, void *context)
{
    struct new_upload *upload = context;
    const struct entry_name *name = &upload->name;
    const struct partition digest = partition_of(name->repository, name->scope, name->version);
    const struct value partition =
        BYTES(upload->tool_headers ? BYTES_OF(upload->id) : BYTES_OF(digest));
    const struct value key = BYTES(bytes_of_text(name->key));

    upload->took_over = false;
    upload->existing.number = 0;
    if (!insert_upload(session, upload, partition, key) &&
        !take_over(session, upload, partition, key))
        return sql_fail(session, STATUS_EXISTS, "another job is saving this key");

    /* After the insert, which waits for a finalize of this name that is under way. */
    if (!upload->may_replace &&
        sql_find(session,
                 "SELECT " LOCATION_COLUMNS " FROM cached_locations WHERE number ="
                 " (SELECT location FROM cached_entries WHERE shelf = $1 AND key = $2)",
                 partition, key)) {
        upload->existing = sql_location(session);
        return sql_fail(session, STATUS_EXISTS, "this key is saved");
    }
    return STATUS_OK;
}

enum status catalog_reserve(struct catalog *catalog, struct new_upload *upload, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, reserve, upload, error);
}

enum status catalog_touch_upload(struct catalog *catalog, struct location_id upload,
                                 struct error *error)
{
    int64_t touched = 0;
    enum status status = catalog_run_statement(
        catalog, WORK_WRITE, &touched, error,
        "UPDATE cached_uploads SET active_at = {now} WHERE id = $1", BYTES(BYTES_OF(upload)));
    if (status == STATUS_OK && touched == 0)
        return fail(error, STATUS_ABSENT, UPLOAD_IS_GONE);
    return status;
}

enum status catalog_note_store_failure(struct catalog *catalog, struct location_id upload,
                                       struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_WRITE, NULL, error,
        "UPDATE cached_uploads SET failed_revision = revision WHERE id = $1",
        BYTES(BYTES_OF(upload)));
}

struct idle_search {
    int64_t idle_ms;
    struct dropped_uploads *dropped;
};

static enum status drop_idle_uploads(struct session *session, void *context)
{
    const struct idle_search *search = context;
    struct dropped_uploads *dropped = search->dropped;

    sql_run(session,
            "SELECT id, bytes, key, host FROM cached_uploads WHERE active_at <= {now} - $1"
            " ORDER BY id LIMIT $2 {for_update}",
            INTEGER(search->idle_ms), INTEGER(UPLOAD_BATCH));
    for (dropped->count = 0; sql_next(session); dropped->count++) {
        struct dropped_upload *upload = &dropped->items[dropped->count];
        upload->id = sql_location_id(session, 0);
        upload->bytes = sql_integer(session, 1);
        sql_text(session, 2, upload->key, sizeof upload->key);
        sql_text(session, 3, upload->host, sizeof upload->host);
    }
    for (size_t index = 0; index < dropped->count; index++)
        drop_unfinished(session, dropped->items[index].id, REMOVAL_ABANDONED);
    /* A replica that died left these. */
    sql_run_bare(session,
                 "DELETE FROM cached_arrivals WHERE upload NOT IN (SELECT id FROM cached_uploads)");
    return STATUS_OK;
}

enum status catalog_drop_idle_uploads(struct catalog *catalog, int64_t idle_ms,
                                      struct dropped_uploads *dropped, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, drop_idle_uploads,
                       &(struct idle_search){idle_ms, dropped}, error);
}

struct dropping {
    struct location_id upload;
    enum removal_reason reason;
};

static enum status drop_upload(struct session *session, void *context)
{
    const struct dropping *dropping = context;
    return drop_unfinished(session, dropping->upload, dropping->reason)
               ? STATUS_OK
               : sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
}

enum status catalog_drop_upload(struct catalog *catalog, struct location_id upload,
                                enum removal_reason reason, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, drop_upload, &(struct dropping){upload, reason}, error);
}
