/* Small payloads, whose bytes are rows in the database. Such a row is an object with a name below
 * UNMERGED. It belongs to an Upload or a location, and is deleted with it. It has its own
 * checksum, and a read that does not match is STATUS_DAMAGED. */
#pragma once

#include "catalog/locations.h"

static inline bool is_in_database(int64_t object_name)
{
    return object_name < UNMERGED;
}

/* Reads a location together with its bytes, so the reader needs no lease. STATUS_ABSENT if the
 * location is gone or its payload is in the store. */
MUST_CHECK enum status catalog_find_small_payload(struct catalog *catalog, struct location_id id,
                                                  struct location *location, struct buffer *bytes,
                                                  struct error *error);
/* STATUS_ABSENT if the row is gone. */
MUST_CHECK enum status catalog_read_small_payload(struct catalog *catalog, struct object object,
                                                  struct buffer *bytes, struct error *error);

/* The bytes in all such rows, those of Uploads and held locations included. */
MUST_CHECK enum status catalog_small_payload_bytes(struct catalog *catalog, int64_t *bytes,
                                                   struct error *error);

/* For the catalog's own files, within a transaction. */
struct session;
#define SMALL_PAYLOAD_IS_DAMAGED "the payload's bytes in the database do not match their checksum"
/* Copies the bytes, which are in the column after their checksum. False if they do not match it. */
bool small_payload_copy(struct session *session, int column, int64_t size, struct buffer *copy);
/* Returns the new object's name. */
int64_t small_payload_insert(struct session *session, struct bytes bytes);
/* Deletes the rows of those locations whose payloads are in the database. */
void small_payloads_delete(struct session *session, const struct locations *locations);
/* Deletes the row of an Upload's block, if it has one. */
void small_block_delete(struct session *session, struct location_id upload);
