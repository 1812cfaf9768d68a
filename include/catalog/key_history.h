/* Whatever the database knows of a key, in any scope and version. Each search reads a bounded
 * stretch of the key range, in which the key itself comes first. */
#pragma once

#include "base/job.h"
#include "catalog/removal.h"

enum key_record_kind {
    KEY_RECORD_ENTRY,
    KEY_RECORD_UPLOAD,
    KEY_RECORD_REMOVAL,
};

struct key_record {
    enum key_record_kind kind;
    enum removal_reason reason; /* of a removal, or of an Upload that the store has failed */
    int64_t entry;              /* the id of an entry */
    int64_t at;                 /* when it was saved, last got a byte, or was removed */
    int64_t started_at;         /* when the save of an entry or an Upload began, if known */
    int64_t size;
    struct job_id job; /* that wrote an entry or an Upload */
    char key[KEY_MAX_BYTES + 1];
    char version[VERSION_MAX_BYTES + 1];
    char scope[SCOPE_MAX_BYTES + 1];
};

/* It may be shown a record more than once, and must not block. */
typedef void key_record_visitor(void *context, const struct key_record *record);

struct key_history_search {
    const char *repository;
    const char *key;
    key_record_visitor *visit;
    void *context;
};

/* Shows entries, Uploads and removals whose keys start with the key. */
MUST_CHECK enum status catalog_visit_key_history(struct catalog *catalog,
                                                 const struct key_history_search *search,
                                                 struct error *error);
/* Shows the entry on either side of those, in key order. */
MUST_CHECK enum status catalog_visit_neighbours(struct catalog *catalog,
                                                const struct key_history_search *search,
                                                struct error *error);

enum {
    KEY_HOLDERS_SHOWN = 8
};

struct key_holders {
    struct key_holder {
        char id[REPOSITORY_MAX_BYTES + 1];
        char name[PROVENANCE_MAX_BYTES + 1];
    } items[KEY_HOLDERS_SHOWN];
    size_t count;
};

/* The repositories that have records of the key, exact ones first. Unless `called` is NULL, those
 * with that id or name instead, records or not. */
MUST_CHECK enum status catalog_find_key_holders(struct catalog *catalog, const char *key,
                                                const char *called, struct key_holders *holders,
                                                struct error *error);
