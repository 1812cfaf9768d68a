/* Reading a Storage Location under a reader lease, which lasts from open to close. A payload in
 * the database is read whole at the start, and needs none. */
#pragma once

#include "engine/engine.h"

struct download;

/* STATUS_ABSENT if the location is gone. */
MUST_CHECK enum status engine_open_download(struct engine *engine, struct location_id location,
                                            struct download **download, struct error *error);
void download_close(struct download *download);

int64_t download_size(const struct download *download);

/* A URL of the bucket to send this client to, which the caller frees, or NULL. `client` is its
 * User-Agent, or NULL. */
char *download_direct_url(const struct download *download, const char *client);

/* Chooses what to read: at least one byte, all within the payload. */
MUST_CHECK enum status download_select(struct download *download, int64_t offset, int64_t length,
                                       struct error *error);
/* The same for the whole payload, which may be empty. */
MUST_CHECK enum status download_select_all(struct download *download, struct error *error);
/* Reads the next 1 to `*size` bytes of the selection, checked, and says how many. Do not call it
 * past the end. If either call finds the bytes gone or damaged, the entry is healed and the result
 * is STATUS_ABSENT or STATUS_DAMAGED. */
MUST_CHECK enum status download_read(struct download *download, char *data, size_t *size,
                                     struct error *error);
/* The same for bytes that go to a client, which count as downloaded. */
MUST_CHECK enum status download_send(struct download *download, char *data, size_t *size,
                                     struct error *error);
