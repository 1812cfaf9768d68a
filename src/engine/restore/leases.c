/* A lease is a row in the database that keeps a location's bytes from being deleted. This file
 * keeps a list of those that the process holds. A new reader lease is also offered to the
 * location's other readers for a second, so that a crowd of downloads writes one row.
 *
 * Releasing only lowers a count of holders. A task, leases_renew, renews the leases that are held
 * and frees the others. Nothing else frees one, so it can use them without the list's lock. */
#include "engine/restore/leases.h"

#include "base/crypto.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* Short, so that a steady stream of readers still sees a Merge or a delete. */
#define SHARING_MS SECOND_MS

struct lease {
    struct location location;
    int64_t id;
    int64_t taken_at;
    _Atomic int64_t renewed_at; /* before the database was asked; 0 once it is lost */
    size_t holders;
    bool is_offered;
    _Atomic bool lacks_row; /* the database took no write when it was taken */
    UT_hash_handle hh;
    struct lease *prev, *next;
};

struct leases {
    pthread_mutex_t renewing;
    pthread_mutex_t lock;
    struct lease *all;
    struct lease *offered; /* the newest reader lease of each location */
};

struct leases *leases_open(void)
{
    struct leases *leases = allocate(sizeof *leases);
    pthread_mutex_init(&leases->renewing, NULL);
    pthread_mutex_init(&leases->lock, NULL);
    return leases;
}

void leases_close(struct leases *leases)
{
    REQUIRE(!leases->all);
    pthread_mutex_destroy(&leases->renewing);
    pthread_mutex_destroy(&leases->lock);
    free(leases);
}

static struct lease *find_offer(struct leases *leases, struct location_id id)
{
    struct lease *lease = NULL;
    HASH_FIND(hh, leases->offered, &id, sizeof id, lease);
    return lease;
}

static void withdraw_offer(struct leases *leases, struct lease *lease)
{
    if (!lease || !lease->is_offered)
        return;
    REQUIRE(leases->offered);
    HASH_DELETE(hh, leases->offered, lease);
    lease->is_offered = false;
}

struct lease *lease_share(struct engine *engine, struct location_id id, struct location *location)
{
    struct leases *leases = engine->leases;
    int64_t now = engine_now(engine);
    pthread_mutex_lock(&leases->lock);
    struct lease *lease = find_offer(leases, id);
    if (lease && llabs(now - lease->taken_at) < SHARING_MS) {
        lease->holders++;
        *location = lease->location;
    } else {
        lease = NULL;
    }
    pthread_mutex_unlock(&leases->lock);
    return lease;
}

static struct lease *hold(struct leases *leases, const struct location *location, int64_t id,
                          int64_t taken_at, bool is_offered)
{
    struct lease *lease = allocate(sizeof *lease);
    lease->location = *location;
    lease->id = id;
    lease->taken_at = taken_at;
    lease->renewed_at = taken_at;
    lease->holders = 1;
    lease->is_offered = is_offered;

    pthread_mutex_lock(&leases->lock);
    DL_APPEND(leases->all, lease);
    if (is_offered) {
        withdraw_offer(leases, find_offer(leases, location->id));
        HASH_ADD(hh, leases->offered, location.id, sizeof(struct location_id), lease);
    }
    pthread_mutex_unlock(&leases->lock);
    return lease;
}

static int64_t new_lease_id(void)
{
    return 1 + (int64_t)random_below(INT64_MAX);
}

enum status lease_take_for_reading(struct engine *engine, struct location_id id,
                                   struct lease **lease, struct location *location,
                                   struct error *error)
{
    *lease = lease_share(engine, id, location);
    if (*lease)
        return STATUS_OK;
    int64_t now = engine_now(engine);
    int64_t lease_id = new_lease_id();
    enum status status =
        catalog_try_reader_lease(engine->catalog, id, lease_id, LEASE_MS, location, error);
    bool has_failed = status != STATUS_OK && status != STATUS_ABSENT;

    /* While the database takes no writes nothing can be deleted either, nor for RECONNECTING_MS
     * afterwards, so the row can wait. */
    bool lacks_row =
        has_failed && catalog_find_readable(engine->catalog, id, location, error) == STATUS_OK;
    if (has_failed && !lacks_row)
        status =
            catalog_take_reader_lease(engine->catalog, id, lease_id, LEASE_MS, location, error);
    if (status != STATUS_OK && !lacks_row)
        return status;
    *lease = hold(engine->leases, location, lease_id, now, true);
    (*lease)->lacks_row = lacks_row;
    return STATUS_OK;
}

enum status lease_take_for_merging(struct engine *engine, struct lease **lease,
                                   struct location *location, struct error *error)
{
    int64_t now = engine_now(engine);
    int64_t lease_id = new_lease_id();
    enum status status = catalog_begin_merge(engine->catalog, lease_id, location, error);
    if (status == STATUS_OK)
        *lease = hold(engine->leases, location, lease_id, now, false);
    return status;
}

void lease_release(struct engine *engine, struct lease *lease)
{
    pthread_mutex_lock(&engine->leases->lock);
    REQUIRE(lease->holders > 0);
    lease->holders--;
    pthread_mutex_unlock(&engine->leases->lock);
}

struct lease_row lease_row(const struct lease *lease)
{
    return (struct lease_row){.location = lease->location.number, .id = lease->id};
}

bool lease_is_live(const struct engine *engine, const struct lease *lease)
{
    return engine_now(engine) < lease->renewed_at + LEASE_MS;
}

struct round {
    int64_t now;
    struct buffer released_rows;
    struct buffer due_rows;
    struct buffer due_leases;
};

static bool is_due(const struct lease *lease, int64_t now)
{
    return lease->lacks_row ||
           (lease->renewed_at > 0 && now - lease->renewed_at >= LEASE_RENEWAL_MS);
}

static void sort_leases(struct leases *leases, struct round *round)
{
    struct lease *lease = NULL;
    struct lease *next = NULL;

    pthread_mutex_lock(&leases->lock);
    DL_FOREACH_SAFE (leases->all, lease, next) {
        struct lease_row row = lease_row(lease);
        if (lease->holders == 0) {
            buffer_append(&round->released_rows, &row, sizeof row);
            withdraw_offer(leases, lease);
            REQUIRE(leases->all);
            DL_DELETE(leases->all, lease);
            free(lease);
        } else if (is_due(lease, round->now)) {
            buffer_append(&round->due_rows, &row, sizeof row);
            buffer_append(&round->due_leases, &lease, sizeof(struct lease *));
        }
    }
    pthread_mutex_unlock(&leases->lock);
}

static enum status add_missing_row(struct engine *engine, struct lease *lease, struct error *error)
{
    if (!lease->lacks_row)
        return STATUS_OK;
    enum status status = catalog_add_late_lease(engine->catalog, lease->location, lease->id, error);
    lease->lacks_row = status != STATUS_OK && status != STATUS_ABSENT;
    return lease->lacks_row ? status : STATUS_OK;
}

static enum status renew(struct engine *engine, const struct round *round, struct error *error)
{
    struct lease_row *rows = (struct lease_row *)round->due_rows.data;
    struct lease **due = (struct lease **)round->due_leases.data;
    size_t count = round->due_rows.size / sizeof *rows;
    if (count == 0)
        return STATUS_OK;

    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < count; index++)
        status = add_missing_row(engine, due[index], error);
    if (status == STATUS_OK)
        status = catalog_renew_leases(engine->catalog, rows, count, error);
    for (size_t index = 0; status == STATUS_OK && index < count; index++)
        due[index]->renewed_at = rows[index].lost ? 0 : round->now;
    return status;
}

enum status leases_renew(struct engine *engine, struct progress *progress, struct error *error)
{
    pthread_mutex_lock(&engine->leases->renewing);
    const struct buffer empty = buffer_with_limit(SIZE_MAX);
    struct round round = {engine_now(engine), empty, empty, empty};
    sort_leases(engine->leases, &round);
    size_t released = round.released_rows.size / sizeof(struct lease_row);

    /* A row that cannot be deleted expires by itself. */
    enum status status = renew(engine, &round, error);
    if (status == STATUS_OK && released > 0)
        status = catalog_release_leases(
            engine->catalog, (const struct lease_row *)round.released_rows.data, released, error);
    pthread_mutex_unlock(&engine->leases->renewing);

    progress->items += (int64_t)released;
    buffer_free(&round.released_rows);
    buffer_free(&round.due_rows);
    buffer_free(&round.due_leases);
    return status;
}
