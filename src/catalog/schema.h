/* The tables, as numbered migrations. */
#pragma once

#include "catalog/driver/driver.h"

/* Applies those that are missing, within the caller's transaction. STATUS_CONFLICT if a newer
 * release has migrated the database. */
MUST_CHECK enum status schema_migrate(struct session *session);

struct catalog;
/* STATUS_CONFLICT if migrating would leave a running replica with a format that it cannot read.
 * Just after such a replica has stopped, it takes up to 10 seconds to tell. */
MUST_CHECK enum status schema_refuse_earlier_replicas(struct catalog *catalog, struct error *error);
