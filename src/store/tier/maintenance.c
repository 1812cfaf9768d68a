/* Opening and closing the local tier, and the worker that fits it to its volume and syncs it. */
#include "store/tier/state.h"

#include "base/memory.h"
#include "base/worker.h"

#include <sys/param.h>

#define MAINTENANCE_PERIOD_MS SECOND_MS
/* Most Parts are merged and removed by then, and so never cost a write to the disk. */
#define SYNC_DELAY_MS (5 * SECOND_MS)
#define SYNC_AT_CLOSE_MS (2 * SECOND_MS)

static void fit_to_volume(struct tier *tier)
{
    struct store_space space;
    struct error ignored;
    if (disk_measure(tier->folder.path.text, &space, &ignored) != STATUS_OK)
        return;
    tier->spare_bytes = space.free_bytes / 4;
    pthread_mutex_lock(&tier->lock);
    int64_t within_reach = space.free_bytes + tier->kept_bytes - tier->unfilled_bytes;
    tier->capacity_bytes = MIN(tier->limit_bytes, within_reach / 2);
    tier_trim(tier, 0);
    tier_unlock(tier);
}

/* False if no copy was completed by then. It takes no pin, which would count as a use. */
static bool sync_oldest(struct tier *tier, int64_t completed_by_ms)
{
    pthread_mutex_lock(&tier->lock);
    struct copy *copy = tier->unsynced;
    if (!copy || copy->completed_ms > completed_by_ms) {
        tier_unlock(tier);
        return false;
    }
    tier_leave_unsynced(tier, copy);
    struct object_key key = copy->of;
    uint64_t tag = copy->file.tag;
    tier_unlock(tier);

    bool is_on_disk = local_file_sync(&tier->folder, tag);

    pthread_mutex_lock(&tier->lock);
    copy = tier_find(tier, &key, WHOLE_OBJECT);
    if (copy && copy->file.tag == tag) {
        if (is_on_disk)
            local_file_mark_synced(&tier->folder, &key, &copy->file);
        else
            tier_drop(tier, copy); /* after a failed write-back, its pages may turn to zeros */
    }
    tier_unlock(tier);
    return true;
}

static bool keep_up(void *context)
{
    struct tier *tier = context;
    fit_to_volume(tier);
    return sync_oldest(tier, clock_now(tier->runtime->clock) - SYNC_DELAY_MS);
}

static enum status load(struct tier *tier, struct error *error)
{
    struct found_file *files = NULL;
    size_t count = 0;
    enum status status = tier_folder_load(&tier->folder, &files, &count, error);
    tier->capacity_bytes = tier->limit_bytes;
    for (size_t index = 0; index < count; index++)
        tier_keep_file(tier, &files[index].key, files[index].file);
    free(files);
    return status;
}

enum status tier_open(const struct runtime *runtime, struct tier **opened, struct error *error)
{
    struct tier_folder folder;
    enum status status = tier_folder_open(&folder, runtime->settings->data_dir, error);
    if (status != STATUS_OK)
        return status;
    struct tier *tier = allocate(sizeof *tier);
    tier->runtime = runtime;
    tier->folder = folder;
    pthread_mutex_init(&tier->lock, NULL);
    if (folder.claim >= 0) {
        tier->limit_bytes = runtime->settings->local_cache_max_size_bytes;
        status = load(tier, error);
    } else {
        log_event(
            runtime->log, LOG_WARNING,
            "the local tier is off, since its folder cannot be locked; give each replica a DATA_DIR of its own",
            LOG_TEXT("folder", folder.path.text));
    }
    if (status != STATUS_OK) {
        tier_close(tier);
        return status;
    }
    fit_to_volume(tier);
    tier->maintenance = worker_start("local-tier", keep_up, tier, MAINTENANCE_PERIOD_MS);
    *opened = tier;
    return STATUS_OK;
}

void tier_close(struct tier *tier)
{
    worker_stop(tier->maintenance);
    int64_t deadline_ms = monotonic_ms() + SYNC_AT_CLOSE_MS;
    while (monotonic_ms() < deadline_ms && sync_oldest(tier, INT64_MAX))
        continue;
    HASH_CLEAR(hh, tier->listed);
    for (struct copy *copy = tier->idle, *next = NULL; copy; copy = next) {
        next = copy->next;
        free(copy->chunks);
        free(copy);
    }
    tier_folder_close(&tier->folder);
    pthread_mutex_destroy(&tier->lock);
    free(tier);
}
