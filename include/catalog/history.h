/* What an entry went through on another server, which a copy of it keeps. */
#pragma once

#include "catalog/uploads.h"

struct entry_history {
    int64_t created_at;
    int64_t accessed_at; /* 0 if never */
    int64_t hits;
    bool is_gzip;
    bool is_dead;
    bool is_on_other_ref; /* than the default branch */
    const char *owner;    /* of its repository: an id, or empty */
};

/* For an entry that was copied earlier, and has been used on that server since. */
MUST_CHECK enum status catalog_update_history(struct catalog *catalog, int64_t location,
                                              const struct entry_history *history,
                                              struct error *error);

/* The time of the save that was committed last in this name's repository, scope and version. */
MUST_CHECK enum status catalog_last_save_time(struct catalog *catalog,
                                              const struct entry_name *name, int64_t *created_at,
                                              struct error *error);
