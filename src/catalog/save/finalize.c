#include "catalog/finalize.h"

#include "base/text.h"
#include "catalog/rows.h"
#include "catalog/save/part_checksums.h"
#include "catalog/small_payloads.h"

struct upload_search {
    const struct upload_selector *selector;
    block_assembler *assemble;
    struct upload *upload;
    struct buffer *extents;
    struct finalized *finalized;
};

/* Both statements take the job as $1 and the repository as $4. $2 and $3 are the partition and the
 * key, or the least and the greatest id. */
static bool find_selected(struct session *session, const struct upload_selector *selector,
                          const char *by_name_sql, const char *by_id_sql,
                          struct partition *partition)
{
    const struct entry_name *name = selector->name;
    const struct value job = BYTES(BYTES_OF(selector->job->id));
    const struct value repository = TEXT(selector->job->repository);
    if (!name)
        return sql_find(session, by_id_sql, job, BYTES(BYTES_OF(selector->least_id)),
                        BYTES(BYTES_OF(selector->greatest_id)), repository);
    *partition = partition_of(name->repository, name->scope, name->version);
    return sql_find(session, by_name_sql, job, BYTES(BYTES_OF(*partition)),
                    BYTES(bytes_of_text(name->key)), repository);
}

/* The || keeps a planner off the index of the repository's entries. */
#define OF_JOB " job = $1 AND repository || '' = $4"
#define BY_NAME OF_JOB " AND shelf = $2 AND key = $3"
#define IN_ID_RANGE " id >= $2 AND id <= $3"
#define BY_ID OF_JOB " AND" IN_ID_RANGE
#define SELECT_UPLOAD                                                                 \
    "SELECT id, revision, bytes, version, has_list, extents, small_block, has_copies" \
    " FROM cached_uploads WHERE"

static enum status find_upload(struct session *session, void *context)
{
    const struct upload_search *search = context;
    struct upload *upload = search->upload;
    struct partition partition;

    if (!find_selected(session, search->selector, SELECT_UPLOAD BY_NAME, SELECT_UPLOAD BY_ID,
                       &partition))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
    upload->id = sql_location_id(session, 0);
    upload->revision = sql_integer(session, 1);
    upload->stored_bytes = sql_integer(session, 2);
    upload->small_block = sql_integer(session, 6);
    upload->has_copies = sql_integer(session, 7);
    sql_text(session, 3, upload->version, sizeof upload->version);
    if (!search->extents)
        return STATUS_OK;

    buffer_clear(search->extents);
    if (sql_integer(session, 4)) {
        extents_decode(sql_bytes(session, 5), search->extents);
        return STATUS_OK;
    }
    enum status status =
        blocks_assemble(session, upload->id, search->assemble, NULL, search->extents);
    /* A repeated finalize may have taken the blocks meanwhile: that is no gap. */
    if (!sql_find(session, "SELECT 1 FROM cached_uploads WHERE id = $1",
                  BYTES(BYTES_OF(upload->id))))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
    return status;
}

enum status catalog_find_upload(struct catalog *catalog, const struct upload_selector *selector,
                                block_assembler *assemble, struct upload *upload,
                                struct buffer *extents, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, find_upload,
                       &(struct upload_search){selector, assemble, upload, extents, NULL}, error);
}

#define SELECT_LOCATION                                                                         \
    "SELECT " LOCATION_COLUMNS ", (SELECT version FROM cached_entries WHERE location = number)" \
    " FROM cached_locations WHERE"

static enum status find_finalized(struct session *session, void *context)
{
    const struct upload_search *search = context;
    struct partition partition;
    if (!find_selected(session, search->selector,
                       SELECT_LOCATION
                       " number = (SELECT location FROM cached_entries WHERE" BY_NAME ")",
                       SELECT_LOCATION IN_ID_RANGE " AND (SELECT" OF_JOB
                                                   " FROM cached_entries WHERE location = number)",
                       &partition))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
    struct finalized *finalized = search->finalized;
    finalized->location = sql_location(session);
    sql_text(session, LOCATION_COLUMN_COUNT, finalized->version, sizeof finalized->version);
    return STATUS_OK;
}

enum status catalog_find_finalized(struct catalog *catalog, const struct upload_selector *selector,
                                   struct finalized *finalized, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, find_finalized,
                       &(struct upload_search){.selector = selector, .finalized = finalized},
                       error);
}

int64_t entry_replace(struct session *session, struct new_entry *entry, int64_t namesake,
                      const char *version)
{
    struct victim victim = {.location = namesake};
    text_copy(victim.version, sizeof victim.version, version);
    entries_retire(session, &victim, 1, REMOVAL_REPLACED);
    entry->replaced = namesake;
    entry->repository_bytes = repository_adjust(session, entry->repository, -victim.size, -1);
    return victim.size;
}

static enum status replace_namesake(struct session *session, struct new_entry *entry,
                                    struct value partition)
{
    bool found =
        sql_find(session,
                 "SELECT location FROM cached_entries"
                 " WHERE shelf = $2 AND key = (SELECT key FROM cached_uploads WHERE id = $1)",
                 BYTES(BYTES_OF(entry->upload->id)), partition);
    if (!found)
        return STATUS_OK;
    const int64_t namesake = sql_integer(session, 0);
    if (history_is_outdated(session, namesake, entry->history))
        return sql_fail(session, STATUS_EXISTS, COPY_IS_OUTDATED);
    entry_replace(session, entry, namesake, entry->upload->version);
    return STATUS_OK;
}

void location_insert(struct session *session, struct new_entry *entry)
{
    const struct payload *payload = entry->payload;
    entry->number =
        sql_insert(session,
                   "INSERT INTO cached_locations (id, size, object, part_count, created_at)"
                   " VALUES ($1, $2, $3, $4, {now})",
                   BYTES(BYTES_OF(payload->location)), INTEGER(payload->size),
                   INTEGER(entry->object), INTEGER(payload->extent_count));
    sql_write(session, "INSERT INTO cached_accesses (location, recency) VALUES ($1, {now})",
              INTEGER(entry->number));
    if (!entry->has_parts_to_drop)
        return;

    struct buffer encoded = buffer_with_limit(SIZE_MAX);
    extents_encode(payload, &encoded);
    sql_write(session, "INSERT INTO cached_parts VALUES ($1, {now} + $2, $3)",
              INTEGER(entry->number), INTEGER(entry->merge_delay_ms),
              BYTES(buffer_bytes(&encoded)));
    buffer_free(&encoded);
}

/* A copy supersedes nothing: its source has said which entries are dead. */
void entry_conclude(struct session *session, const struct new_entry *entry, const char *version)
{
    if (entry->history)
        history_write(session, entry);
    else
        dead_entries_note_save(session, entry->number, version);
}

#define ENTRY_COLUMNS                                                                      \
    "key, repository, scope, version, job, repository_name, run, workflow, actor, client," \
    " runner, gzip, started_at, headers"

static enum status check_fit(struct session *session, const struct new_entry *entry)
{
    if (entry->most_repository_bytes > 0 && entry->repository_bytes > entry->most_repository_bytes)
        return sql_fail(session, STATUS_TOO_LARGE,
                        "it does not fit in what is left of the repository's budget");
    if (entry->most_usage > 0 &&
        sql_find(session, "SELECT sum(bytes) - $1 FROM cached_repositories",
                 INTEGER(entry->most_usage)) &&
        sql_integer(session, 0) > 0)
        return sql_fail(session, STATUS_TOO_LARGE,
                        "it does not fit in what is left of the Storage Budget");
    return STATUS_OK;
}

static enum status finalize(struct session *session, void *context)
{
    struct new_entry *entry = context;
    const struct upload *upload = entry->upload;
    const struct value id = BYTES(BYTES_OF(upload->id));

    if (!sql_find(session,
                  "SELECT scope FROM cached_uploads WHERE id = $1 AND revision = $2 {for_update}",
                  id, INTEGER(upload->revision)))
        return sql_fail(session, STATUS_CONFLICT,
                        "the upload changed while it was being finalized");
    /* A nameless Upload's row does not have its partition. */
    char scope[SCOPE_MAX_BYTES + 1];
    sql_text(session, 0, scope, sizeof scope);
    const struct partition digest = partition_of(entry->repository, scope, upload->version);
    const struct value partition = BYTES(BYTES_OF(digest));

    /* The location is numbered under the repository's lock, so numbers follow commit order. */
    entry->repository_bytes =
        repository_adjust(session, entry->repository, entry->payload->size, 1);
    enum status status = replace_namesake(session, entry, partition);
    if (status == STATUS_OK)
        status = check_fit(session, entry);
    if (status != STATUS_OK)
        return status;
    location_insert(session, entry);
    if (upload->small_block && upload->small_block != entry->object)
        small_block_delete(session, upload->id);
    if (!is_in_database(entry->object))
        part_checksums_join(session, entry->payload, entry->number);
    sql_write(session,
              "INSERT INTO cached_entries (location, on_other_ref, shelf, " ENTRY_COLUMNS ")"
              " SELECT $2, $3, $4, " ENTRY_COLUMNS " FROM cached_uploads WHERE id = $1",
              id, INTEGER(entry->number), INTEGER(entry->is_on_other_ref), partition);
    if (entry->is_on_other_ref)
        other_refs_adjust(session, entry->number, entry->payload->size);
    entry_conclude(session, entry, upload->version);
    generation_raise(session, entry->repository, upload->version);
    upload_delete(session, upload->id);
    return STATUS_OK;
}

enum status catalog_finalize(struct catalog *catalog, struct new_entry *entry, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, finalize, entry, error);
}
