#include "catalog/catalog.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "catalog/driver/sql.h"
#include "catalog/schema.h"

#include <stdlib.h>

static void generate_secret(char text[SECRET_TEXT_BYTES], size_t size)
{
    uint8_t secret[SECRET_TEXT_BYTES / 2];
    random_fill(secret, size);
    hex_encode((struct bytes){secret, size}, text);
}

static enum status install(struct session *session, void *context)
{
    struct installation *installation = context;

    /* This also takes the lock under which one replica alone generates the secrets. */
    enum status status = schema_migrate(session);
    if (status != STATUS_OK)
        return status;

    sql_run_bare(session, "SELECT id, signing_secret, management_key FROM cached_installation");
    if (sql_next(session)) {
        sql_text(session, 0, installation->id, SECRET_TEXT_BYTES);
        sql_text(session, 1, installation->signing_secret, SECRET_TEXT_BYTES);
        sql_text(session, 2, installation->management_key, SECRET_TEXT_BYTES);
        return STATUS_OK;
    }
    generate_secret(installation->id, 8);
    generate_secret(installation->signing_secret, 32);
    generate_secret(installation->management_key, 32);
    sql_run(session,
            "INSERT INTO cached_installation (id, signing_secret, management_key)"
            " VALUES ($1, $2, $3)",
            TEXT(installation->id), TEXT(installation->signing_secret),
            TEXT(installation->management_key));
    return STATUS_OK;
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
    if (catalog_is_shared(opened))
        status = schema_refuse_earlier_replicas(opened, error);
    if (status == STATUS_OK)
        status = catalog_run(opened, WORK_PATIENT_WRITE, install, &opened->installation, error);
    if (status != STATUS_OK) {
        catalog_close(opened);
        return status;
    }
    *catalog = opened;
    return STATUS_OK;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    catalog->driver->type->close(catalog->driver);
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
