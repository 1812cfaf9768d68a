/* A runner never repeats a call, so writes wait for a database that is down even after the runner
 * has stopped waiting. */
#include "catalog/registrations.h"

#include "catalog/driver/sql.h"

enum status catalog_register_token(struct catalog *catalog, struct digest token,
                                   const char *repository, int64_t lifetime_ms, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_PATIENT_WRITE, NULL, error,
        "INSERT INTO cached_registrations AS kept VALUES ($1, $2, 1, {now} + $3)"
        " ON CONFLICT (token) DO UPDATE SET repository = $2, holders = kept.holders + 1,"
        "  expires_at = excluded.expires_at",
        BYTES(BYTES_OF(token)), TEXT(repository), INTEGER(lifetime_ms));
}

enum status catalog_revoke_token(struct catalog *catalog, struct digest token, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_PATIENT_WRITE, NULL, error,
        "UPDATE cached_registrations SET holders = holders - 1 WHERE token = $1 AND holders > 0",
        BYTES(BYTES_OF(token)));
}

struct registration {
    struct digest token;
    char *repository;
};

static enum status find_registration(struct session *session, void *context)
{
    const struct registration *registration = context;
    if (!sql_find(session,
                  "SELECT repository FROM cached_registrations"
                  " WHERE token = $1 AND holders > 0 AND expires_at > {now}",
                  BYTES(BYTES_OF(registration->token))))
        return sql_fail(session, STATUS_ABSENT, "the token is not registered");
    sql_text(session, 0, registration->repository, REPOSITORY_MAX_BYTES + 1);
    return STATUS_OK;
}

enum status catalog_find_registration(struct catalog *catalog, struct digest token,
                                      char repository[REPOSITORY_MAX_BYTES + 1],
                                      struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_registration,
                       &(struct registration){token, repository}, error);
}
