/* Each committed Part becomes a shipment, which a pool's thread sends. A shipment is in a hash
 * table from its commit until it fails or is forgotten, and in one of two lists: first of those
 * under way, then of those that have arrived. */
#include "store/remote/backlog.h"

#include "base/memory.h"
#include "base/process.h"
#include "store/remote/multipart.h"

#include <pthread.h>
#include <utlist.h>

/* Enough to keep every thread busy, and little enough for a slow link to clear before a finalize
 * gives up. */
#define BACKLOG_MAX_BYTES (64 * MIB)
#define BACKLOG_MAX_AGE_MS (5 * SECOND_MS)
/* Comes on top of the bucket client's own retries. */
#define RETRY_FOR_MS (20 * SECOND_MS)
#define RETRY_PAUSE_MS 200

enum {
    BACKLOG_MAX_PARTS = 256,
    REMEMBERED_ARRIVALS = 16384,
};

struct part_key {
    struct location_id location;
    int64_t name;
};

/* What a commit waits for, on its own stack. */
struct receipt {
    bool is_final;
    enum status status;
    struct error *error;
};

struct shipment {
    struct task task;
    struct backlog *backlog;
    struct part_key key;
    int64_t size;
    int64_t committed_ms;
    struct spooled_part *part;

    /* Under the lock. */
    struct receipt *receipt; /* NULL once acknowledged */
    bool is_withdrawn;
    bool has_arrived;
    struct shipment *prev, *next; /* under way, or else arrived */
    UT_hash_handle hh;
};

struct backlog {
    struct remote *remote;
    struct thread_pool *pool;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct shipment *known;
    struct shipment *under_way; /* oldest first */
    struct shipment *arrived;   /* oldest first */
    size_t part_count;          /* under way */
    int64_t bytes;              /* under way */
    bool is_failing;            /* the last attempt failed */
};

static int64_t age_ms(const struct shipment *shipment)
{
    return clock_now(shipment->backlog->remote->store.runtime->clock) - shipment->committed_ms;
}

static struct shipment *find(const struct backlog *backlog, struct location_id location,
                             int64_t name)
{
    struct part_key key = {location, name};
    struct shipment *shipment = NULL;
    HASH_FIND(hh, backlog->known, &key, sizeof key, shipment);
    return shipment;
}

static void forget(struct backlog *backlog, struct shipment *shipment)
{
    if (shipment->has_arrived)
        DL_DELETE(backlog->arrived, shipment);
    REQUIRE(backlog->known);
    HASH_DELETE(hh, backlog->known, shipment);
    free(shipment);
}

/* A client that still waits is told of a failure, and retries by itself. In an outage, a Part that
 * grew old in the queue is not even tried, so that the backlog ends in bounded time. */
static bool should_try(struct shipment *shipment, bool has_failed)
{
    struct backlog *backlog = shipment->backlog;
    pthread_mutex_lock(&backlog->lock);
    backlog->is_failing |= has_failed;
    bool is_hopeless = backlog->is_failing && age_ms(shipment) >= RETRY_FOR_MS;
    bool is_worth_trying =
        !shipment->is_withdrawn && !is_hopeless && !(has_failed && shipment->receipt);
    pthread_mutex_unlock(&backlog->lock);
    return is_worth_trying;
}

static enum status send_part(const struct backlog *backlog, const struct spooled_part *part,
                             struct error *error)
{
    struct object_write write = {.key = part->key, .descriptor = part->file.descriptor};
    return multipart_send(backlog->remote, write, error);
}

static enum status deliver(struct shipment *shipment, struct error *error)
{
    if (!should_try(shipment, false))
        return fail(error, STATUS_UNAVAILABLE,
                    "the Part was not sent: it was removed, or the bucket is down");
    while (send_part(shipment->backlog, shipment->part, error) != STATUS_OK) {
        if (!should_try(shipment, true))
            return STATUS_UNAVAILABLE;
        sleep_ms(RETRY_PAUSE_MS);
    }
    return STATUS_OK;
}

static void report_loss(const struct shipment *shipment, const struct error *error)
{
    const struct runtime *runtime = shipment->backlog->remote->store.runtime;
    metric_add(runtime->metrics, METRIC_STORE_ERRORS, 1);
    struct object_name name = name_object(shipment->key.location, shipment->key.name);
    log_event(runtime->log, LOG_ERROR, "a Part did not reach the bucket, so its save will fail",
              LOG_TEXT("part", name.text), LOG_TEXT("error", error->message));
}

static void remember_arrival(struct backlog *backlog, struct shipment *shipment)
{
    backlog->is_failing = false;
    shipment->has_arrived = true;
    DL_APPEND(backlog->arrived, shipment);
    if (HASH_COUNT(backlog->known) - backlog->part_count > REMEMBERED_ARRIVALS)
        forget(backlog, backlog->arrived);
}

static void ship(struct task *task)
{
    struct shipment *shipment = (struct shipment *)task;
    struct backlog *backlog = shipment->backlog;
    struct error error;
    enum status status = deliver(shipment, &error);
    spool_release(shipment->part, status == STATUS_OK);

    pthread_mutex_lock(&backlog->lock);
    struct receipt *receipt = shipment->receipt;
    if (receipt) {
        receipt->is_final = true;
        receipt->status = status;
        if (status != STATUS_OK)
            *receipt->error = error;
    } else if (status != STATUS_OK && !shipment->is_withdrawn) {
        report_loss(shipment, &error);
    }
    DL_DELETE(backlog->under_way, shipment);
    backlog->part_count--;
    backlog->bytes -= shipment->size;
    if (status == STATUS_OK)
        remember_arrival(backlog, shipment);
    else
        forget(backlog, shipment);
    pthread_cond_broadcast(&backlog->changed);
    pthread_mutex_unlock(&backlog->lock);
}

static bool may_acknowledge(const struct backlog *backlog)
{
    return !backlog->is_failing && backlog->bytes <= BACKLOG_MAX_BYTES &&
           backlog->part_count <= pool_size_within_descriptor_limit(BACKLOG_MAX_PARTS) &&
           age_ms(backlog->under_way) <= BACKLOG_MAX_AGE_MS;
}

static struct shipment *new_shipment(struct backlog *backlog, struct spooled_part *part)
{
    struct shipment *shipment = allocate(sizeof *shipment);
    shipment->task.run = ship;
    shipment->backlog = backlog;
    shipment->key = (struct part_key){part->key.location, part->key.object.name};
    shipment->size = part->key.object.size;
    shipment->committed_ms = clock_now(backlog->remote->store.runtime->clock);
    shipment->part = part;
    return shipment;
}

static enum status ship_at_once(struct backlog *backlog, struct spooled_part *part,
                                struct error *error)
{
    if (send_part(backlog, part, error) != STATUS_OK) {
        spool_release(part, false);
        return STATUS_UNAVAILABLE;
    }
    struct shipment *shipment = new_shipment(backlog, part);
    spool_release(part, true);
    pthread_mutex_lock(&backlog->lock);
    HASH_ADD(hh, backlog->known, key, sizeof shipment->key, shipment);
    remember_arrival(backlog, shipment);
    pthread_mutex_unlock(&backlog->lock);
    return STATUS_OK;
}

static enum status enqueue(struct backlog *backlog, struct spooled_part *part, struct error *error)
{
    struct receipt receipt = {.error = error};
    struct shipment *shipment = new_shipment(backlog, part);
    shipment->receipt = &receipt;

    pthread_mutex_lock(&backlog->lock);
    HASH_ADD(hh, backlog->known, key, sizeof shipment->key, shipment);
    DL_APPEND(backlog->under_way, shipment);
    backlog->part_count++;
    backlog->bytes += shipment->size;
    thread_pool_submit(backlog->pool, &shipment->task);
    while (!receipt.is_final && !may_acknowledge(backlog))
        pthread_cond_wait(&backlog->changed, &backlog->lock);
    if (!receipt.is_final)
        shipment->receipt = NULL;
    pthread_mutex_unlock(&backlog->lock);
    return receipt.status;
}

static enum status commit_part(struct store_writer *writer, struct error *error)
{
    struct spooled_part *part = (struct spooled_part *)writer;
    struct backlog *backlog = ((struct remote *)writer->store)->backlog;
    enum status status = spool_flush(part, error);
    if (status != STATUS_OK) {
        spool_release(part, false);
        return status;
    }
    return part->key.object.size > PIECE_BYTES ? ship_at_once(backlog, part, error)
                                               : enqueue(backlog, part, error);
}

enum status backlog_create_part(struct store *store, struct location_id location, int64_t name,
                                struct store_writer **writer, struct error *error)
{
    enum status status = spool_create(store, location, name, writer, error);
    if (status == STATUS_OK)
        (*writer)->commit = commit_part;
    return status;
}

static enum delivery delivery_of(const struct backlog *backlog, const struct object_key *part)
{
    const struct shipment *shipment = find(backlog, part->location, part->object.name);
    if (!shipment || shipment->size != part->object.size)
        return DELIVERY_UNKNOWN;
    return shipment->has_arrived ? DELIVERY_ARRIVED : DELIVERY_UNDER_WAY;
}

enum delivery backlog_await(struct backlog *backlog, const struct object_key *part,
                            int64_t patience_ms)
{
    int64_t until_ms = monotonic_ms() + patience_ms;
    pthread_mutex_lock(&backlog->lock);
    while (delivery_of(backlog, part) == DELIVERY_UNDER_WAY &&
           condition_wait_until(&backlog->changed, &backlog->lock, until_ms))
        continue;
    enum delivery delivery = delivery_of(backlog, part);
    pthread_mutex_unlock(&backlog->lock);
    return delivery;
}

void backlog_withdraw(struct backlog *backlog, struct location_id location, part_filter *is_chosen,
                      const void *context)
{
    pthread_mutex_lock(&backlog->lock);
    for (bool found = true; found;) {
        found = false;
        for (struct shipment *each = backlog->under_way; each; each = each->next)
            if (location_id_equal(each->key.location, location) &&
                is_chosen(context, each->key.name))
                found = each->is_withdrawn = true;
        if (found)
            pthread_cond_wait(&backlog->changed, &backlog->lock);
    }
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_forget(struct backlog *backlog, struct location_id location, int64_t name)
{
    pthread_mutex_lock(&backlog->lock);
    struct shipment *shipment = find(backlog, location, name);
    if (shipment && shipment->has_arrived)
        forget(backlog, shipment);
    pthread_mutex_unlock(&backlog->lock);
}

struct backlog *backlog_open(struct remote *remote)
{
    struct backlog *backlog = allocate(sizeof *backlog);
    backlog->remote = remote;
    backlog->pool = thread_pool_open("bucket-part", REMOTE_POOL_THREADS);
    pthread_mutex_init(&backlog->lock, NULL);
    condition_init(&backlog->changed);
    return backlog;
}

void backlog_close(struct backlog *backlog)
{
    thread_pool_close(backlog->pool);
    HASH_CLEAR(hh, backlog->known);
    for (struct shipment *each = backlog->arrived, *next = NULL; each; each = next) {
        next = each->next;
        free(each);
    }
    pthread_cond_destroy(&backlog->changed);
    pthread_mutex_destroy(&backlog->lock);
    free(backlog);
}
