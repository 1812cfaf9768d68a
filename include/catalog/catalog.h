/* The authoritative state. Each call is one transaction or one read, may block, and is safe from
 * any thread and any replica. STATUS_UNAVAILABLE leaves it unknown whether a change was made.
 *
 * Rows are locked in this order: Upload, repository, Storage Location. */
#pragma once

#include "base/keyring.h"
#include "base/runtime.h"
#include "base/status.h"

struct installation {
    char id[SECRET_TEXT_BYTES]; /* generated once, and the same on every replica */
    bool is_new;                /* this process generated it */
};

struct catalog;

/* Opens the database that the settings name and brings its schema up to date. */
MUST_CHECK enum status catalog_open(const struct runtime *runtime, struct catalog **catalog,
                                    struct error *error);
void catalog_close(struct catalog *catalog);

const struct installation *catalog_installation(const struct catalog *catalog);
/* Whether other hosts may be using this database. */
bool catalog_is_shared(const struct catalog *catalog);
