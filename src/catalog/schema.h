/* The tables, as numbered migrations. */
#pragma once

#include "catalog/driver/driver.h"

/* Applies those that are missing, within the caller's transaction. STATUS_CONFLICT if a newer
 * release has migrated the database. */
MUST_CHECK enum status schema_migrate(struct session *session);
