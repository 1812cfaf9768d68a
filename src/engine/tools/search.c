#include "engine/tools/search.h"

#include "base/crypto.h"
#include "base/text.h"
#include "engine/input.h"
#include "engine/restore/validation.h"

/* The job's own scopes are in place. A Bazel blob is in the shared one instead. */
static enum status name_key(const struct tool_key *key, struct tool_search *where,
                            struct error *error)
{
    struct search *search = &where->search;
    where->key = key->key;
    search->repository = key->job->repository;
    search->version = tool_version(key->tool, key->key);
    search->scopes = where->scopes;
    search->keys = &where->key;
    search->key_count = 1;
    if (key->tool != TOOL_BAZEL || text_after(key->key, BAZEL_RESULT_PREFIX))
        return key_check(key->key, error);

    const char *hash = text_after(key->key, BAZEL_BLOB_PREFIX);
    if (!hash || !hex_decode(hash, &(struct digest){0}, sizeof(struct digest)))
        return fail(error, STATUS_INVALID,
                    "Bazel's paths are /ac/HASH and /cas/SHA256, in lower-case hexadecimal");
    search->scope_count = 1;
    where->scopes[0] = SHARED_SCOPE;
    return STATUS_OK;
}

enum status tool_search_to_read(const struct tool_key *key, struct tool_search *where,
                                struct error *error)
{
    enum status status =
        job_read_scopes(key->job, where->scopes, &where->search.scope_count, error);
    return status == STATUS_OK ? name_key(key, where, error) : status;
}

enum status tool_search_to_write(const struct tool_key *key, struct tool_search *where,
                                 struct error *error)
{
    where->search.scope_count = 1;
    enum status status = job_write_scope(key->job, &where->scopes[0], error);
    return status == STATUS_OK ? name_key(key, where, error) : status;
}

enum status database_expect_up(struct engine *engine, struct error *error)
{
    const struct task_state check = background_task_state(engine, TASK_CHECK_DATABASE);
    if (check.is_failing)
        return fail(error, STATUS_UNAVAILABLE, "%s", check.problem.message);
    return STATUS_OK;
}

enum status tool_entry_find(struct engine *engine, const struct search *search,
                            struct tool_entry *entry, struct error *error)
{
    enum status status = catalog_find_exact(engine->catalog, search, entry, NULL, error);
    if (status != STATUS_OK)
        return status;
    status = location_validate(engine, &entry->location, error);
    return location_heal_after(engine, &entry->location, status, error);
}
