/* A small payload that comes in one piece needs no Upload, so one transaction saves it. */
#include "catalog/tool_entries.h"

#include "base/crypto.h"
#include "catalog/rows.h"
#include "catalog/small_payloads.h"

#include <endian.h>

enum {
    ID_TIME_BYTES = 6
};

/* Such an id names no folder, so it can start with the time. Saves then add to one page of the
 * index of ids, and do not each write a page of their own. */
static struct location_id new_rising_id(const struct session *session)
{
    const uint64_t time = htobe64((uint64_t)clock_now(session->driver->runtime->clock)
                                  << 8 * (sizeof(uint64_t) - ID_TIME_BYTES));
    struct location_id id;
    random_fill(&id, sizeof id);
    memcpy(&id, &time, ID_TIME_BYTES);
    return id;
}

static enum status save_small_entry(struct session *session, void *context)
{
    struct small_entry *small = context;
    const struct entry_name *name = &small->name;
    const struct job *job = small->job;
    const struct partition digest = partition_of(name->repository, name->scope, name->version);
    const struct value partition = BYTES(BYTES_OF(digest));
    const struct value key = BYTES(bytes_of_text(name->key));

    /* Each run has a new id, so a second one only replaces the first. */
    struct payload payload = {
        .location = new_rising_id(session), .size = (int64_t)small->bytes.size, .extent_count = 1};
    struct new_entry entry = {
        .repository = name->repository, .payload = &payload, .history = small->history};

    entry.repository_bytes = repository_adjust(session, name->repository, payload.size, 1);
    small->replaced_bytes = 0;
    if (sql_find(session, "SELECT location FROM cached_entries WHERE shelf = $1 AND key = $2",
                 partition, key)) {
        const int64_t namesake = sql_integer(session, 0);
        if (history_is_outdated(session, namesake, entry.history))
            return sql_fail(session, STATUS_EXISTS, COPY_IS_OUTDATED);
        small->replaced_bytes = entry_replace(session, &entry, namesake, name->version);
    }
    small->repository_bytes = entry.repository_bytes;

    entry.object = small_payload_insert(session, small->bytes);
    location_insert(session, &entry);
    sql_write(session,
              "INSERT INTO cached_entries (location, on_other_ref, shelf, key, repository, scope,"
              "  version, job, repository_name, run, workflow, actor, client, runner, headers)"
              " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
              INTEGER(entry.number), INTEGER(small->is_on_other_ref), partition, key,
              TEXT(name->repository), TEXT(name->scope), TEXT(name->version),
              BYTES(BYTES_OF(job->id)), TEXT(job->repository_name), TEXT(job->run),
              TEXT(job->workflow), TEXT(job->actor), TEXT(small->client), TEXT(small->runner),
              TEXT(small->headers));
    if (small->is_on_other_ref)
        other_refs_adjust(session, entry.number, payload.size);
    entry_conclude(session, &entry, name->version);
    /* Matches of a build tool's exact keys are never cached. */
    if (!is_tool_version(name->version))
        generation_raise(session, name->repository, name->version);
    return STATUS_OK;
}

enum status catalog_save_small_entry(struct catalog *catalog, struct small_entry *entry,
                                     struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, save_small_entry, entry, error);
}
