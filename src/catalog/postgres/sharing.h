/* Lets findings that wait at the same time share one statement. Starting a statement costs Postgres
 * more than the index seeks in it, and behind a pooler it must be planned as well. */
#pragma once

#include "base/batch.h"
#include "catalog/driver/driver.h"

/* Release it with batch_close. */
struct batch *postgres_sharing_open(struct driver *driver);

/* As `find` in struct driver_type. */
MUST_CHECK enum status postgres_share(struct batch *sharing, const struct finding *finding,
                                      struct error *error);
