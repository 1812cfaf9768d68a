/* Payloads are verified a slice at a time, from the originals and without a lease, so that a slow
 * pass keeps nothing from being merged or evicted. Bytes that move or go meanwhile look lost, so
 * the database is asked again before anything is concluded.
 *
 * Bytes that have no checksum gain one as they are read. A bucket charges for reads, so there the
 * pass never runs by itself: a payload gains its checksums after a job has restored it. */
#include "engine/health/verify.h"

#include "base/memory.h"
#include "catalog/small_payloads.h"
#include "engine/restore/validation.h"
#include "engine/verify.h"
#include "store/checked_reader.h"

#include <stdlib.h>
#include <sys/param.h>

/* Slices lie at fixed places, so replicas that gain checksums at once make the very same runs. */
#define SLICE_BYTES (32 * MIB)
/* What opening a payload costs, in bytes read. */
#define OPENING_BYTES (64 * KIB)
#define PASS_STEP_BYTES (32 * MIB)
#define COMMAND_STEP_BYTES (1 * GIB)

/* Stores the run of checksums that is being gained, if there is one. */
static enum status end_run(const struct stored_checksums *stored, struct checksummer **summer,
                           int64_t *gained_bytes, struct error *error)
{
    if (!*summer)
        return STATUS_OK;
    const struct checksum_run *run = checksummer_run(*summer);
    enum status status = catalog_add_checksums(stored->catalog, stored->location, run, error);
    if (status == STATUS_OK)
        *gained_bytes += run->size;
    checksummer_close(*summer);
    *summer = NULL;
    return status;
}

static enum status read_slice(struct engine *engine, const struct loaded_payload *loaded,
                              int64_t position, int64_t *gained_bytes, struct error *error)
{
    int64_t end = MIN(position + SLICE_BYTES, loaded->payload.size);
    struct payload_range slice = {&loaded->payload, position, end - position};
    struct checked_reader *reader = checked_reader_open(engine->store, slice, READ_ORIGINAL);
    struct checksummer *summer = NULL;
    char *chunk = reallocate(NULL, CHECKSUM_CHUNK_BYTES, 1);

    enum status status = STATUS_OK;
    while (status == STATUS_OK && position < end) {
        size_t size = CHECKSUM_CHUNK_BYTES;
        status = checked_read(reader, chunk, &size, error);
        if (status != STATUS_OK)
            break;
        if (checked_reader_had_checksum(reader)) {
            status = end_run(&loaded->checksums, &summer, gained_bytes, error);
        } else {
            summer = summer ? summer : checksummer_open(position);
            checksummer_add(summer, (struct bytes){chunk, size});
        }
        position += (int64_t)size;
    }
    if (status == STATUS_OK)
        status = end_run(&loaded->checksums, &summer, gained_bytes, error);
    free(chunk);
    checksummer_close(summer);
    checked_reader_close(reader);
    return status;
}

/* The catalog checks such a payload whenever it reads one. */
static enum status read_from_database(struct engine *engine, const struct location *location,
                                      struct error *error)
{
    struct buffer bytes = buffer_with_limit(SIZE_MAX);
    enum status status =
        catalog_read_small_payload(engine->catalog, whole_object(location), &bytes, error);
    buffer_free(&bytes);
    return status;
}

static enum status verify_slice(struct engine *engine, const struct location *location,
                                int64_t position, int64_t *gained_bytes, struct error *error)
{
    if (is_in_database(location->object))
        return read_from_database(engine, location, error);
    struct loaded_payload loaded;
    enum status status = payload_load(engine, location, &loaded, error);
    if (status == STATUS_OK)
        status = read_slice(engine, &loaded, position, gained_bytes, error);
    payload_release(&loaded);
    return status;
}

enum status checksums_complete(struct engine *engine, const struct location *location,
                               struct error *error)
{
    int64_t covered = 0;
    enum status status =
        catalog_count_checksummed_bytes(engine->catalog, location->number, &covered, error);
    for (int64_t position = 0;
         status == STATUS_OK && covered < location->size && position < location->size;
         position += SLICE_BYTES)
        status = engine->is_stopping ? fail(error, STATUS_CONFLICT, "the server is stopping")
                                     : verify_slice(engine, location, position, &covered, error);
    return status;
}

void checksums_request(struct engine *engine, const struct location *location)
{
    engine->wanting_checksums[location->number % COUNT_OF(engine->wanting_checksums)] =
        location->number;
}

static enum status serve_request(struct engine *engine, int64_t number, struct error *error)
{
    struct location location;
    enum status status = catalog_next_location(engine->catalog, number, &location, error);
    if (status == STATUS_OK && location.number == number)
        status = location_heal_after(engine, &location,
                                     checksums_complete(engine, &location, error), error);
    return status == STATUS_ABSENT || status == STATUS_DAMAGED || engine->is_stopping ? STATUS_OK
                                                                                      : status;
}

static bool has_moved(struct engine *engine, const struct location *location)
{
    struct location now;
    struct error ignored;
    enum status status = catalog_next_location(engine->catalog, location->number, &now, &ignored);
    return status == STATUS_ABSENT || (status == STATUS_OK && (now.number != location->number ||
                                                               now.object != location->object));
}

static void count_failure(struct engine *engine, const struct location *location,
                          enum status status, const struct error *failure,
                          struct verification *verification)
{
    location_heal_after(engine, location, status, failure);
    bool is_lost = status == STATUS_ABSENT || status == STATUS_DAMAGED;
    if (is_lost && has_moved(engine, location)) {
        ++*(status == STATUS_DAMAGED ? &verification->damaged : &verification->missing);
        return;
    }
    verification->unreadable++;
    verification->problem = *failure;
    log_event(engine->runtime->log, LOG_WARNING, "could not verify an entry",
              LOG_NUMBER("entry", location->number), LOG_TEXT("error", failure->message));
}

/* Verifies the slice at the cursor. One payload's failure is counted, and the pass goes on. */
static enum status advance(struct engine *engine, struct verification *verification,
                           struct error *error)
{
    struct verify_cursor *cursor = &verification->cursor;
    struct location location;
    enum status status = catalog_next_location(engine->catalog, cursor->location, &location, error);
    verification->is_done = status == STATUS_ABSENT;
    if (status != STATUS_OK)
        return verification->is_done ? STATUS_OK : status;
    if (location.number != cursor->location || cursor->position >= location.size)
        *cursor = (struct verify_cursor){location.number, 0};
    cursor->position -= cursor->position % SLICE_BYTES;

    struct error failure;
    status =
        verify_slice(engine, &location, cursor->position, &verification->gained_bytes, &failure);
    if (status != STATUS_OK && has_moved(engine, &location))
        return STATUS_OK;
    if (status != STATUS_OK)
        count_failure(engine, &location, status, &failure, verification);

    int64_t rest = location.size - cursor->position;
    int64_t passed = status == STATUS_OK ? MIN(rest, SLICE_BYTES) : rest;
    verification->bytes += passed;
    cursor->position += passed;
    if (passed == rest) {
        verification->entries++;
        *cursor = (struct verify_cursor){location.number + 1, 0};
    }
    return STATUS_OK;
}

static enum status verify_some(struct engine *engine, struct verification *verification,
                               int64_t most_bytes, struct error *error)
{
    if (engine->store_is_down)
        return fail(error, STATUS_UNAVAILABLE, "the store does not answer");
    int64_t deadline = engine_now(engine) + SECOND_MS;
    enum status status = STATUS_OK;
    do
        status = advance(engine, verification, error);
    while (status == STATUS_OK && !verification->is_done && engine_now(engine) < deadline &&
           verification->bytes + verification->entries * OPENING_BYTES < most_bytes);
    return status;
}

enum status engine_verify(struct engine *engine, struct verification *verification,
                          struct error *error)
{
    return verify_some(engine, verification, COMMAND_STEP_BYTES, error);
}

/* The database holds the pass's place, so that it outlives a restart and replicas take turns. */
static enum status continue_pass(struct engine *engine, struct progress *progress,
                                 struct error *error)
{
    int64_t rest_ms = (int64_t)(engine->settings->verify_interval_hours * HOUR_MS);
    struct verification pass = {0};
    if (rest_ms == 0 || !engine->store->type->checks_are_cheap || engine->store_is_down)
        return STATUS_OK;
    enum status status = catalog_begin_verifying(engine->catalog, rest_ms, &pass.cursor, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? STATUS_OK : status;

    status = verify_some(engine, &pass, PASS_STEP_BYTES, error);
    progress->items += pass.entries;
    progress->bytes += pass.bytes;
    if (status != STATUS_OK)
        return status;
    return catalog_pause_verifying(engine->catalog, pass.is_done ? NULL : &pass.cursor,
                                   VERIFY_STEP_MS, error);
}

enum status payloads_verify(struct engine *engine, struct progress *progress, struct error *error)
{
    enum status status = STATUS_OK;
    for (size_t slot = 0; status == STATUS_OK && slot < COUNT_OF(engine->wanting_checksums);
         slot++) {
        int64_t number = atomic_exchange(&engine->wanting_checksums[slot], 0);
        if (number > 0)
            status = serve_request(engine, number, error);
    }
    return status == STATUS_OK ? continue_pass(engine, progress, error) : status;
}
