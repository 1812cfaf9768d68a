#include "catalog/catalog.h"

#include "base/memory.h"
#include "catalog/generated_secrets.h"
#include "catalog/schema.h"

#include <stdlib.h>

enum {
    ID_BYTES = 8
};

struct installing {
    struct installation *installation;
    struct secrets secrets;
};

static enum status install(struct session *session, void *context)
{
    struct installing *installing = context;
    struct installation *installation = installing->installation;
    struct secrets *secrets = &installing->secrets;

    /* This also takes the lock under which one replica alone generates the secrets. */
    enum status status = schema_migrate(session);
    if (status != STATUS_OK)
        return status;

    sql_run_bare(session, "SELECT id FROM cached_installation");
    installation->is_new = !sql_next(session);
    if (installation->is_new) {
        secret_generate(installation->id, ID_BYTES);
        secret_generate(secrets->signing, SECRET_BYTES);
        secret_generate(secrets->management_key, SECRET_BYTES);
        sql_run(session,
                "INSERT INTO cached_installation (id, signing_secret, management_key)"
                " VALUES ($1, $2, $3)",
                TEXT(installation->id), TEXT(secrets->signing), TEXT(secrets->management_key));
    } else {
        sql_text(session, 0, installation->id, sizeof installation->id);
    }
    return secrets_read(session, secrets);
}

enum status catalog_open(const struct runtime *runtime, struct catalog **catalog,
                         struct error *error)
{
    struct driver *driver = NULL;
    enum status status = strcmp(runtime->settings->db_driver, "postgres") == 0
                             ? postgres_open(runtime, &driver, error)
                             : sqlite_open(runtime, &driver, error);
    if (status != STATUS_OK)
        return status;

    struct catalog *opened = allocate(sizeof *opened);
    opened->driver = driver;
    struct installing installing = {.installation = &opened->installation};
    if (catalog_is_shared(opened))
        status = schema_refuse_earlier_replicas(opened, error);
    if (status == STATUS_OK)
        status = catalog_run(opened, WORK_PATIENT_WRITE, install, &installing, error);
    if (status != STATUS_OK) {
        catalog_close(opened);
        return status;
    }
    opened->keyring = keyring_open(&installing.secrets);
    *catalog = opened;
    return STATUS_OK;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    catalog->driver->type->close(catalog->driver);
    keyring_close(catalog->keyring);
    free(catalog);
}

const struct installation *catalog_installation(const struct catalog *catalog)
{
    return &catalog->installation;
}

bool catalog_is_shared(const struct catalog *catalog)
{
    return catalog->driver->type->is_shared;
}
