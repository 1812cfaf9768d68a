/* A copy is listed while readers can find it, and idle while it is listed and not pinned. One that
 * is neither listed nor pinned is doomed, and its file is removed once the lock is let go. */
#include "store/tier/state.h"

#include "base/memory.h"
#include "base/process.h"

#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#define SCRATCH_MAX_BYTES (512 * MIB)
#define MEMORY_MAX_BYTES (128 * MIB)
#define MEMORY_AHEAD_BYTES (32 * MIB)
#define AVOID_DISK_MS (10 * SECOND_MS)

/* Bounds the memory of the index. */
enum {
    MAX_COPIES = 50000
};

static bool is_whole(const struct copy *copy)
{
    return copy->key.chunk == WHOLE_OBJECT;
}

static int64_t *tally_of(struct tier *tier, const struct copy *copy)
{
    if (is_whole(copy))
        return &tier->kept_bytes;
    return copy->file.is_in_memory ? &tier->memory_bytes : &tier->scratch_bytes;
}

static bool avoids_disk(const struct tier *tier)
{
    return clock_now(tier->runtime->clock) < tier->avoid_disk_until_ms;
}

static void avoid_disk(struct tier *tier, const struct error *cause)
{
    if (!avoids_disk(tier))
        log_event(tier->runtime->log, LOG_WARNING,
                  "cannot write to DATA_DIR, so downloads pass through memory",
                  LOG_TEXT("error", cause->message));
    tier->avoid_disk_until_ms = clock_now(tier->runtime->clock) + AVOID_DISK_MS;
}

void tier_unlock(struct tier *tier)
{
    struct copy *doomed = tier->doomed;
    tier->doomed = NULL;
    metric_set(tier->runtime->metrics, METRIC_LOCAL_TIER_BYTES, tier->kept_bytes);
    pthread_mutex_unlock(&tier->lock);
    while (doomed) {
        struct copy *copy = doomed;
        doomed = copy->next;
        local_file_remove(&tier->folder, &copy->of, &copy->file);
        free(copy->chunks);
        free(copy);
    }
}

struct copy *tier_find(const struct tier *tier, const struct object_key *of, int64_t chunk)
{
    struct copy_key key = {of->location, of->object.name, chunk};
    struct copy *copy = NULL;
    HASH_FIND(hh, tier->listed, &key, sizeof key, copy);
    return copy;
}

static void list(struct tier *tier, struct copy *copy)
{
    HASH_ADD(hh, tier->listed, key, sizeof copy->key, copy);
    copy->is_listed = true;
}

void tier_leave_unsynced(struct tier *tier, struct copy *copy)
{
    if (copy->earlier_unsynced)
        DL_DELETE2(tier->unsynced, copy, earlier_unsynced, later_unsynced);
    copy->earlier_unsynced = NULL;
}

static void unlist(struct tier *tier, struct copy *copy)
{
    if (copy->is_listed)
        HASH_DELETE(hh, tier->listed, copy);
    copy->is_listed = false;
    tier_leave_unsynced(tier, copy);
}

static void pin(struct tier *tier, struct copy *copy)
{
    if (copy->pins++ > 0)
        return;
    tier->pinned_count++;
    DL_DELETE(tier->idle, copy);
    tier->idle_bytes -= copy->length;
}

static void unpin(struct tier *tier, struct copy *copy)
{
    if (--copy->pins > 0)
        return;
    tier->pinned_count--;
    if (copy->is_listed && is_whole(copy)) {
        local_file_close(&copy->file);
        DL_APPEND(tier->idle, copy);
        tier->idle_bytes += copy->length;
        return;
    }
    unlist(tier, copy);
    *tally_of(tier, copy) -= copy->length;
    if (is_whole(copy) && !copy->is_complete)
        tier->unfilled_bytes -= copy->length;
    LL_PREPEND(tier->doomed, copy);
}

void tier_drop(struct tier *tier, struct copy *copy)
{
    pin(tier, copy);
    unlist(tier, copy);
    unpin(tier, copy);
}

void tier_trim(struct tier *tier, int64_t room_bytes)
{
    while (tier->idle && (tier->kept_bytes + room_bytes > tier->capacity_bytes ||
                          HASH_COUNT(tier->listed) >= MAX_COPIES))
        tier_drop(tier, tier->idle);
}

/* Drops nothing if that would not be enough. */
static bool make_room(struct tier *tier, int64_t size)
{
    if (size == 0 || tier->kept_bytes - tier->idle_bytes + size > tier->capacity_bytes)
        return false;
    tier_trim(tier, size);
    return true;
}

/* Pinned, and not listed. */
static struct copy *new_copy(struct tier *tier, const struct object_key *of, int64_t chunk,
                             struct local_file file)
{
    struct copy *copy = allocate(sizeof *copy);
    copy->of = *of;
    copy->key = (struct copy_key){of->location, of->object.name, chunk};
    copy->start = is_whole(copy) ? 0 : chunk * CHUNK_BYTES;
    copy->length = of->object.size - copy->start;
    if (!is_whole(copy))
        copy->length = MIN(copy->length, CHUNK_BYTES);
    copy->file = file;
    copy->pins = 1;
    tier->pinned_count++;
    *tally_of(tier, copy) += copy->length;
    if (is_whole(copy))
        tier->unfilled_bytes += copy->length;
    return copy;
}

static enum status create_in_memory(const struct tier *tier, struct local_file *file,
                                    struct error *error)
{
    if (tier->memory_bytes >= MEMORY_MAX_BYTES)
        return fail(error, STATUS_NO_SPACE, "DATA_DIR has no room for one more download");
    return local_file_create_in_memory(file, error);
}

static enum status new_empty_copy(struct tier *tier, const struct object_key *of, int64_t chunk,
                                  struct copy **made, struct error *error)
{
    struct local_file file;
    enum status status =
        avoids_disk(tier) && chunk != WHOLE_OBJECT
            ? create_in_memory(tier, &file, error)
            : local_file_create(&tier->folder, chunk == WHOLE_OBJECT, &file, error);
    if (status != STATUS_OK)
        return status;
    struct copy *copy = new_copy(tier, of, chunk, file);
    if (ftruncate(file.descriptor, copy->length) != 0) {
        status = disk_failure(error, "extend a file in", tier->folder.path.text);
        unpin(tier, copy);
        return status;
    }
    copy->missing_bytes = copy->length;
    copy->chunks = allocate((size_t)(copy->length / CHUNK_BYTES + 1) * sizeof *copy->chunks);
    *made = copy;
    return STATUS_OK;
}

/* NULL if there is none, or if it or its file has another size. */
static struct copy *pin_listed(struct tier *tier, const struct object_key *key, int64_t chunk)
{
    struct copy *copy = tier_find(tier, key, chunk);
    if (!copy)
        return NULL;
    if (copy->of.object.size != key->object.size ||
        (copy->pins == 0 && !local_file_reopen(&tier->folder, key, &copy->file))) {
        tier_drop(tier, copy);
        return NULL;
    }
    pin(tier, copy);
    return copy;
}

/* With `to_keep`, it is a copy of the whole object if there is room for one. */
static enum status new_copy_to_read(struct tier *tier, const struct object_key *key, int64_t chunk,
                                    bool to_keep, struct copy **copy, struct error *error)
{
    if (!avoids_disk(tier)) {
        bool has_room = to_keep && make_room(tier, key->object.size);
        if (new_empty_copy(tier, key, has_room ? WHOLE_OBJECT : chunk, copy, error) == STATUS_OK)
            return STATUS_OK;
        avoid_disk(tier, error);
    }
    return new_empty_copy(tier, key, chunk, copy, error);
}

enum status tier_pin(struct tier *tier, const struct object_key *key, int64_t offset,
                     struct copy **copy, struct error *error)
{
    int64_t chunk = offset / CHUNK_BYTES;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&tier->lock);
    *copy = pin_listed(tier, key, WHOLE_OBJECT);
    if (!*copy)
        *copy = pin_listed(tier, key, chunk);
    if (!*copy) {
        status = new_copy_to_read(tier, key, chunk, true, copy, error);
        if (status == STATUS_OK)
            list(tier, *copy);
    }
    tier_unlock(tier);
    return status;
}

enum status tier_pin_private(struct tier *tier, const struct object_key *key, int64_t offset,
                             struct copy **copy, struct error *error)
{
    pthread_mutex_lock(&tier->lock);
    enum status status = new_copy_to_read(tier, key, offset / CHUNK_BYTES, false, copy, error);
    tier_unlock(tier);
    return status;
}

void tier_pin_again(struct tier *tier, struct copy *copy)
{
    pthread_mutex_lock(&tier->lock);
    pin(tier, copy);
    tier_unlock(tier);
}

void tier_unpin(struct tier *tier, struct copy *copy)
{
    pthread_mutex_lock(&tier->lock);
    unpin(tier, copy);
    tier_unlock(tier);
}

struct copy *tier_reserve(struct tier *tier, const struct object_key *key)
{
    struct copy *copy = NULL;
    struct error ignored;
    pthread_mutex_lock(&tier->lock);
    bool is_made = make_room(tier, key->object.size) &&
                   new_empty_copy(tier, key, WHOLE_OBJECT, &copy, &ignored) == STATUS_OK;
    tier_unlock(tier);
    return is_made ? copy : NULL;
}

static void complete(struct tier *tier, struct copy *copy)
{
    copy->is_complete = true;
    if (!is_whole(copy))
        return;
    tier->unfilled_bytes -= copy->length;
    if (!tier_find(tier, &copy->of, WHOLE_OBJECT))
        list(tier, copy);
    copy->completed_ms = clock_now(tier->runtime->clock);
    if (copy->is_listed && !copy->file.is_synced)
        DL_APPEND2(tier->unsynced, copy, earlier_unsynced, later_unsynced);
}

void tier_complete(struct tier *tier, struct copy *copy)
{
    pthread_mutex_lock(&tier->lock);
    complete(tier, copy);
    tier_unlock(tier);
}

void tier_spoil(struct tier *tier, struct copy *copy, const struct error *cause)
{
    if (copy->file.is_in_memory)
        return;
    pthread_mutex_lock(&tier->lock);
    avoid_disk(tier, cause);
    unlist(tier, copy);
    copy->is_spoiled = true;
    tier_unlock(tier);
}

enum status tier_create_file(struct tier *tier, bool to_keep, struct local_file *file,
                             struct error *error)
{
    return local_file_create(&tier->folder, to_keep && tier->limit_bytes > 0, file, error);
}

void tier_keep_file(struct tier *tier, const struct object_key *key, struct local_file file)
{
    pthread_mutex_lock(&tier->lock);
    bool has_room = make_room(tier, key->object.size);
    struct copy *copy = new_copy(tier, key, WHOLE_OBJECT, file);
    if (has_room)
        complete(tier, copy);
    unpin(tier, copy);
    tier_unlock(tier);
}

void tier_discard_file(struct tier *tier, struct local_file file)
{
    local_file_remove(&tier->folder, NULL, &file);
}

bool tier_holds(struct tier *tier, const struct object_key *key)
{
    pthread_mutex_lock(&tier->lock);
    const struct copy *copy = tier_find(tier, key, WHOLE_OBJECT);
    bool holds = copy && copy->is_complete;
    tier_unlock(tier);
    return holds;
}

void tier_forget(struct tier *tier, struct location_id location, int64_t name)
{
    pthread_mutex_lock(&tier->lock);
    struct copy *copy =
        tier_find(tier, &(struct object_key){location, {.name = name}}, WHOLE_OBJECT);
    if (copy)
        tier_drop(tier, copy);
    tier_unlock(tier);
}

int64_t tier_spare_bytes(const struct tier *tier)
{
    return tier->spare_bytes;
}

bool tier_has_scratch_room(struct tier *tier)
{
    pthread_mutex_lock(&tier->lock);
    bool has_room = avoids_disk(tier)
                        ? tier->memory_bytes < MEMORY_AHEAD_BYTES
                        : tier->scratch_bytes < MIN(SCRATCH_MAX_BYTES, tier->spare_bytes);
    has_room &= tier->pinned_count < descriptor_limit() / READ_AHEAD_SHARE;
    tier_unlock(tier);
    return has_room;
}
