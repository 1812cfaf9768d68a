#include "catalog/names.h"

#include "catalog/driver/sql.h"

static enum status read_names(struct session *session, void *names)
{
    buffer_clear(names);
    sql_run_bare(session, "SELECT name, id, confirmed_at FROM cached_names");
    for (struct known_name *known;
         sql_next(session) && (known = (struct known_name *)buffer_extend(names, sizeof *known));) {
        sql_text(session, 0, known->name, sizeof known->name);
        sql_text(session, 1, known->id, sizeof known->id);
        known->confirmed_at = sql_integer(session, 2);
    }
    return STATUS_OK;
}

enum status catalog_read_names(struct catalog *catalog, struct buffer *names, struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_names, names, error);
}

struct learning {
    const struct known_name *owner;
    const struct known_name *repository;
};

static enum status learn_name(struct session *session, void *context)
{
    const struct learning *learning = context;
    const struct known_name *owner = learning->owner;
    const struct known_name *repository = learning->repository;
    bool is_same_owner =
        sql_run(session,
                "INSERT INTO cached_names AS kept VALUES ($1, $2, $3) ON CONFLICT (name)"
                " DO UPDATE SET confirmed_at = {greatest}(kept.confirmed_at, $3)"
                " WHERE kept.id = $2",
                TEXT(owner->name), TEXT(owner->id), INTEGER(owner->confirmed_at)) > 0;
    if (is_same_owner && repository)
        sql_run(session,
                "INSERT INTO cached_names AS kept VALUES ($1, $2, $3) ON CONFLICT (name)"
                " DO UPDATE SET id = $2, confirmed_at = $3 WHERE kept.confirmed_at <= $3",
                TEXT(repository->name), TEXT(repository->id), INTEGER(repository->confirmed_at));
    return STATUS_OK;
}

enum status catalog_learn_name(struct catalog *catalog, const struct known_name *owner,
                               const struct known_name *repository, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, learn_name, &(struct learning){owner, repository},
                       error);
}

enum status catalog_forget_owner(struct catalog *catalog, const char *owner, struct error *error)
{
    int64_t deleted = 0;
    enum status status = catalog_run_statement(
        catalog, WORK_WRITE, &deleted, error,
        "DELETE FROM cached_names WHERE substr(name || '/', 1, length($1) + 1) = lower($1) || '/'",
        TEXT(owner));
    if (status == STATUS_OK && deleted == 0)
        return fail(error, STATUS_ABSENT, "no id is kept for the name '%.200s'", owner);
    return status;
}

/* Only the issuer's tokens give an owner, so other callers are not GitHub's to name. */
static enum status find_caller_to_name(struct session *session, void *context)
{
    struct caller_to_name *caller = context;
    caller->id[0] = '\0';
    if (sql_find(session,
                 "SELECT id, length(refusal) FROM cached_callers WHERE owner <> '' AND"
                 " name_asked_at <= {now} - CASE WHEN name IN ('', id) THEN $1 ELSE $2 END"
                 " ORDER BY refusal <> '', name <> '', name_asked_at, seen_at DESC LIMIT 1",
                 INTEGER(caller->nameless_for_ms), INTEGER(caller->named_for_ms))) {
        sql_text(session, 0, caller->id, sizeof caller->id);
        caller->is_refused = sql_integer(session, 1) > 0;
    }
    return STATUS_OK;
}

enum status catalog_find_caller_to_name(struct catalog *catalog, struct caller_to_name *caller,
                                        struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_caller_to_name, caller, error);
}

enum status catalog_name_caller(struct catalog *catalog, const char *id, const char *name,
                                struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "UPDATE cached_callers SET name_asked_at = {now},"
                                 " name = CASE WHEN $2 = '' THEN name ELSE $2 END WHERE id = $1",
                                 TEXT(id), TEXT(name));
}

struct owner_search {
    const char *repository;
    char *owner;
};

static enum status find_owner(struct session *session, void *context)
{
    const struct owner_search *search = context;
    if (sql_find(session, "SELECT owner FROM cached_callers WHERE id = $1",
                 TEXT(search->repository)))
        sql_text(session, 0, search->owner, GITHUB_ID_MAX_BYTES + 1);
    return STATUS_OK;
}

enum status catalog_find_owner(struct catalog *catalog, const char *repository,
                               char owner[GITHUB_ID_MAX_BYTES + 1], struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_owner, &(struct owner_search){repository, owner},
                       error);
}
