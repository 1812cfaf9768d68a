/* The pieces of SQL and of row handling that several of the catalog's files share. */
#pragma once

#include "catalog/driver/sql.h"
#include "catalog/locations.h"
#include "catalog/partition.h"
#include "catalog/removal.h"
#include "catalog/uploads.h"

#define LOCATION_COLUMNS "number, id, size, object, created_at"
enum {
    LOCATION_COLUMN_COUNT = 5
};

/* Reads LOCATION_COLUMNS from the start of the row. */
struct location sql_location(struct session *session);

/* Stored, so a value never changes its meaning. */
enum lease_kind {
    LEASE_PART_READER = 1,
    LEASE_STORAGE_READER = 2,
    LEASE_MERGE = 3,
};

/* A condition. On Postgres it is reliable only in a statement after the one that locked the
 * location: a statement that waits for a lock keeps its old snapshot. */
#define LIVE_LEASE_ON(number, condition)                                                  \
    "EXISTS (SELECT 1 FROM cached_leases AS lease WHERE lease.location = " number " AND " \
    "lease.expires_at > {now} AND " condition ")"
#define ANY_LEASE "TRUE"
#define PART_READER_LEASE "lease.kind = 1"
#define MERGE_LEASE "lease.kind = 3"

/* Extents are stored as little-endian 64-bit numbers: object, its size, offset, length. */
void extents_encode(const struct payload *payload, struct buffer *encoded);
void extents_decode(struct bytes encoded, struct buffer *extents);

/* Changes a repository's running totals, and so locks its row. Returns its bytes. */
int64_t repository_adjust(struct session *session, const char *repository, int64_t bytes,
                          int64_t entries);

/* Changes the bytes that other refs than the default branch hold, in this entry's repository. */
void other_refs_adjust(struct session *session, int64_t location, int64_t bytes);

/* Marks what a new entry has superseded, and the entry itself if its ref has ended. */
void dead_entries_note_save(struct session *session, int64_t location, const char *version);

/* These two need the repository's lock. */
void generation_raise(struct session *session, const char *repository, const char *version);
/* Sets each victim's `removed` and `size`, and leaves totals and generation to the caller. */
void entries_retire(struct session *session, struct victim *victims, size_t count,
                    enum removal_reason reason);

/* The steps that all saves share, under the repository's lock. The first takes the namesake's
 * location, and returns its size. */
struct new_entry;
int64_t entry_replace(struct session *session, struct new_entry *entry, int64_t namesake,
                      const char *version);
void location_insert(struct session *session, struct new_entry *entry);
void entry_conclude(struct session *session, const struct new_entry *entry, const char *version);

/* For a copy from another server. `history` may be NULL. */
#define COPY_IS_OUTDATED "a newer entry has this name"
struct entry_history;
bool history_is_outdated(struct session *session, int64_t namesake,
                         const struct entry_history *history);
void history_write(struct session *session, const struct new_entry *entry);

/* Appends the extents that `assemble` makes of an Upload's blocks. */
enum status blocks_assemble(struct session *session, struct location_id upload,
                            block_assembler *assemble, const void *context, struct buffer *extents);
/* False if it was gone already. */
bool upload_delete(struct session *session, struct location_id upload);

#define END_ARRIVAL "DELETE FROM cached_arrivals WHERE upload = $1 AND writer = $2"
/* Of a location: the opposite of is_in_database. */
#define IS_IN_STORE "object >= -1"
