#include "catalog/secrets.h"

#include "base/text.h"
#include "catalog/generated_secrets.h"

/* The `spare_until` of a secret that has been announced, and has signed nothing yet. */
#define ANNOUNCED INT64_MAX

void secret_generate(char text[SECRET_TEXT_BYTES], size_t size)
{
    uint8_t secret[SECRET_BYTES];
    random_fill(secret, size);
    hex_encode((struct bytes){secret, size}, text);
}

enum status secrets_read(struct session *session, void *context)
{
    struct secrets *secrets = context;
    sql_run_bare(session, "SELECT management_key, signing_secret, spare_secret, spare_until"
                          " FROM cached_installation");
    if (!sql_next(session))
        return sql_fail(session, STATUS_UNAVAILABLE, "the table cached_installation is empty");
    sql_text(session, 0, secrets->management_key, SECRET_TEXT_BYTES);
    sql_text(session, 1, secrets->signing, SECRET_TEXT_BYTES);
    sql_text(session, 2, secrets->spare, SECRET_TEXT_BYTES);
    secrets->spare_until = sql_integer(session, 3);
    return STATUS_OK;
}

struct keyring *catalog_keyring(const struct catalog *catalog)
{
    return catalog->keyring;
}

enum status catalog_reload_secrets(struct catalog *catalog, struct error *error)
{
    struct secrets secrets;
    enum status status = catalog_run(catalog, WORK_READ, secrets_read, &secrets, error);
    if (status == STATUS_OK)
        keyring_update(catalog->keyring, &secrets);
    return status;
}

enum status catalog_replace_management_key(struct catalog *catalog, struct error *error)
{
    char key[SECRET_TEXT_BYTES];
    secret_generate(key, SECRET_BYTES);
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "UPDATE cached_installation SET management_key = $1", TEXT(key));
}

enum status catalog_announce_secret(struct catalog *catalog, int64_t lapsed_by,
                                    char next[SECRET_TEXT_BYTES], struct error *error)
{
    secret_generate(next, SECRET_BYTES);
    int64_t changed = 0;
    enum status status =
        catalog_run_statement(catalog, WORK_WRITE, &changed, error,
                              "UPDATE cached_installation SET spare_secret = $1, spare_until = $2"
                              " WHERE spare_until <= $3 OR spare_until = $2",
                              TEXT(next), INTEGER(ANNOUNCED), INTEGER(lapsed_by));
    if (status == STATUS_OK && changed == 0) {
        return fail(error, STATUS_CONFLICT,
                    "the secret that the last rotation replaced is still in its grace period. Wait "
                    "for that to end, or void both with --now");
    }
    return status;
}

enum status catalog_adopt_secret(struct catalog *catalog, const char *next, int64_t previous_until,
                                 struct error *error)
{
    int64_t changed = 0;
    enum status status = catalog_run_statement(
        catalog, WORK_WRITE, &changed, error,
        "UPDATE cached_installation SET signing_secret = spare_secret,"
        " spare_secret = signing_secret, spare_until = $2 WHERE spare_secret = $1",
        TEXT(next), INTEGER(previous_until));
    if (status == STATUS_OK && changed == 0)
        return fail(error, STATUS_CONFLICT, "another rotation has taken the place of this one");
    return status;
}
