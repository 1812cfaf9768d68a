#include "engine/save/shared_parts.h"

#include "base/memory.h"
#include "base/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#define TOOLKIT_BLOCK_BYTES (64 * MIB)
/* Clients choose block sizes that are multiples of this. An archive's last block seldom is one. */
#define ROUND_BYTES (64 * KIB)

enum {
    /* Uploads that end on another replica, or never, are forgotten to stay within this. */
    MOST_PARTS = 4096,
    /* Finished ranges that touch count as one. */
    MOST_RANGES = 128,
    /* Azure's JavaScript SDK makes a block id of a UUID and then the index, in decimal. */
    INDEXED_ID_BYTES = 48,
    UUID_BYTES = 36,
};

struct part_range {
    struct shared_part *part;
    int64_t start;
    int64_t end;
    bool is_finished;
    struct part_range *prev, *next;
};

struct shared_part {
    struct location_id upload;
    size_t holders; /* the table while it lists the Part, and each open range */
    UT_hash_handle hh;

    pthread_mutex_t lock;      /* for the rest, and for creating and trimming the file */
    struct part_range *ranges; /* in order; none unless this process created the file */
    int64_t block_size;        /* the largest so far, of blocks with an index */
    int64_t first_index;       /* of the one that came first */
};

struct shared_parts {
    pthread_mutex_t lock;
    struct shared_part *table; /* the least recently used first */
};

struct block_place block_place_of(const struct block_target *target)
{
    if (target->kind == BLOCK_WHOLE || target->kind == BLOCK_RANGE)
        return (struct block_place){PLACE_AT_OFFSET,
                                    target->kind == BLOCK_RANGE ? target->offset : 0};
    char text[INDEXED_ID_BYTES + 1];
    struct buffer id = buffer_over(text, sizeof text);
    int64_t index = 0;
    if (target->kind == BLOCK_NAMED && target->size != SIZE_UNKNOWN &&
        base64_decode(bytes_of_text(target->name), BASE64_STANDARD, &id) && !id.overflowed &&
        id.size == INDEXED_ID_BYTES && parse_count(text + UUID_BYTES, &index) &&
        index < UPLOAD_MAX_BLOCKS)
        return (struct block_place){PLACE_AT_INDEX, index};
    return (struct block_place){PLACE_AT_END, 0};
}

/* The next two need the table's lock. */
static void let_go(struct shared_part *part)
{
    if (--part->holders > 0)
        return;
    struct part_range *range = NULL;
    struct part_range *next = NULL;
    DL_FOREACH_SAFE (part->ranges, range, next)
        free(range);
    pthread_mutex_destroy(&part->lock);
    free(part);
}

static void unlist(struct shared_parts *parts, struct shared_part *part)
{
    HASH_DELETE(hh, parts->table, part);
    let_go(part);
}

struct shared_parts *shared_parts_open(void)
{
    struct shared_parts *parts = allocate(sizeof *parts);
    pthread_mutex_init(&parts->lock, NULL);
    return parts;
}

void shared_parts_close(struct shared_parts *parts)
{
    struct shared_part *part = NULL;
    struct shared_part *next = NULL;
    HASH_ITER (hh, parts->table, part, next)
        unlist(parts, part);
    pthread_mutex_destroy(&parts->lock);
    free(parts);
}

static struct shared_part *find(const struct shared_parts *parts, struct location_id upload)
{
    struct shared_part *part = NULL;
    HASH_FIND(hh, parts->table, &upload, sizeof upload, part);
    return part;
}

void shared_part_forget(struct engine *engine, struct location_id upload)
{
    struct shared_parts *parts = engine->shared_parts;
    pthread_mutex_lock(&parts->lock);
    struct shared_part *part = find(parts, upload);
    if (part)
        unlist(parts, part);
    pthread_mutex_unlock(&parts->lock);
}

static struct shared_part *hold(struct shared_parts *parts, struct location_id upload)
{
    pthread_mutex_lock(&parts->lock);
    struct shared_part *part = find(parts, upload);
    if (part) {
        HASH_DELETE(hh, parts->table, part);
    } else {
        part = allocate(sizeof *part);
        part->upload = upload;
        part->holders = 1;
        pthread_mutex_init(&part->lock, NULL);
    }
    part->holders++;
    HASH_ADD(hh, parts->table, upload, sizeof upload, part);
    if (HASH_COUNT(parts->table) > MOST_PARTS)
        unlist(parts, parts->table);
    pthread_mutex_unlock(&parts->lock);
    return part;
}

static void release(struct shared_parts *parts, struct shared_part *part)
{
    pthread_mutex_lock(&parts->lock);
    let_go(part);
    pthread_mutex_unlock(&parts->lock);
}

static int64_t end_of_ranges(const struct shared_part *part)
{
    return part->ranges ? part->ranges->prev->end : 0;
}

static int64_t guess_offset(struct shared_part *part, const struct range_request *request)
{
    struct block_place place = request->place;
    if (place.kind != PLACE_AT_INDEX)
        return place.kind == PLACE_AT_OFFSET ? place.number : end_of_ranges(part);
    /* Only the last block is short, but blocks start together, so it may be the first to come. */
    if (part->block_size == 0)
        part->first_index = place.number;
    bool seems_short = place.number == part->first_index && request->size % ROUND_BYTES != 0;
    part->block_size = MAX(part->block_size, request->size);
    return place.number * (seems_short ? TOOLKIT_BLOCK_BYTES : part->block_size);
}

static bool is_free(const struct shared_part *part, int64_t start, int64_t end)
{
    size_t count = 0;
    const struct part_range *range = NULL;
    DL_FOREACH (part->ranges, range)
        if (++count == MOST_RANGES || (range->start < end && start < range->end))
            return false;
    return true;
}

static int by_start(const struct part_range *one, const struct part_range *other)
{
    return (one->start > other->start) - (one->start < other->start);
}

static enum status claim(struct engine *engine, const struct range_request *request,
                         struct part_range *range, struct store_writer **writer,
                         struct error *error)
{
    struct shared_part *part = range->part;
    range->start = guess_offset(part, request);
    if (!part->ranges && !request->may_create_part)
        return STATUS_CONFLICT;
    /* Some filesystems have no holes, and would fill the gap before a wild guess. */
    if (range->start > request->last_offset)
        return STATUS_CONFLICT;
    range->end = range->start + (request->size == SIZE_UNKNOWN ? PAYLOAD_MAX_BYTES : request->size);
    if (!is_free(part, range->start, range->end))
        return STATUS_CONFLICT;

    const struct shared_range opened = {request->upload, range->start, !part->ranges};
    enum status status = store_open_range(engine->store, opened, writer, error);
    if (status == STATUS_OK)
        DL_INSERT_INORDER(part->ranges, range, by_start);
    return status == STATUS_EXISTS || status == STATUS_ABSENT ? STATUS_CONFLICT : status;
}

enum status part_range_open(struct engine *engine, const struct range_request *request,
                            struct part_range **range, struct store_writer **writer,
                            struct error *error)
{
    struct part_range *opened = allocate(sizeof *opened);
    struct shared_part *part = opened->part = hold(engine->shared_parts, request->upload);
    pthread_mutex_lock(&part->lock);
    enum status status = claim(engine, request, opened, writer, error);
    pthread_mutex_unlock(&part->lock);
    if (status != STATUS_OK) {
        release(engine->shared_parts, part);
        free(opened);
        return status;
    }
    *range = opened;
    return STATUS_OK;
}

int64_t part_range_offset(const struct part_range *range)
{
    return range->start;
}

static void remove_range(struct part_range *range)
{
    DL_DELETE(range->part->ranges, range);
    free(range);
}

static void join_finished_ranges(struct shared_part *part)
{
    struct part_range *range = NULL;
    struct part_range *next = NULL;
    DL_FOREACH_SAFE (part->ranges, range, next) {
        if (next && range->is_finished && next->is_finished && range->end == next->start) {
            next->start = range->start;
            remove_range(range);
        }
    }
}

/* A broken block between other ranges leaves a hole, until it is retried or the Merge. */
static void trim(struct engine *engine, const struct shared_part *part)
{
    struct error error;
    if (store_trim_shared(engine->store, part->upload, end_of_ranges(part), &error) ==
        STATUS_UNAVAILABLE)
        log_event(engine->runtime->log, LOG_WARNING, "left the bytes of a broken block in its Part",
                  LOG_TEXT("error", error.message));
}

void part_range_close(struct engine *engine, struct part_range *range, int64_t kept_bytes)
{
    struct shared_part *part = range->part;
    pthread_mutex_lock(&part->lock);
    REQUIRE(kept_bytes <= range->end - range->start);
    if (kept_bytes > 0) {
        range->end = range->start + kept_bytes;
        range->is_finished = true;
        join_finished_ranges(part);
    } else {
        remove_range(range);
        trim(engine, part);
    }
    pthread_mutex_unlock(&part->lock);
    release(engine->shared_parts, part);
}
