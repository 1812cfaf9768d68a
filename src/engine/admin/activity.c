#include "engine/admin/activity.h"

#include "base/memory.h"
#include "base/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <uthash.h>

/* Between two writes of the journal. Any more count only for the whole server. */
enum {
    COUNTED_REPOSITORIES = 4096,
    COUNTED_LOCATIONS = 65536,
};

struct repository_count {
    struct repository_activity counted;
    UT_hash_handle hh;
};

struct download_count {
    struct sent_bytes sent;
    UT_hash_handle hh;
};

struct activity {
    pthread_mutex_t lock;
    struct repository_count *repositories;
    struct download_count *downloads;
};

struct activity *activity_open(void)
{
    struct activity *activity = allocate(sizeof *activity);
    pthread_mutex_init(&activity->lock, NULL);
    return activity;
}

void activity_close(struct activity *activity)
{
    struct buffer untaken = buffer_with_limit(SIZE_MAX);
    activity_take(activity, &untaken, &untaken);
    buffer_free(&untaken);
    pthread_mutex_destroy(&activity->lock);
    free(activity);
}

enum metric total_metric(enum total total)
{
    static const enum metric metrics[TOTAL_COUNT] = {
        [TOTAL_HITS] = METRIC_HITS,
        [TOTAL_MISSES] = METRIC_MISSES,
        [TOTAL_SAVES] = METRIC_UPLOADS,
        [TOTAL_UPLOADED_BYTES] = METRIC_UPLOADED_BYTES,
        [TOTAL_DOWNLOADED_BYTES] = METRIC_DOWNLOADED_BYTES,
    };
    return metrics[total];
}

void activity_add(struct engine *engine, const char *repository, enum total total, int64_t amount)
{
    struct activity *activity = engine->activity;
    struct repository_count *count = NULL;
    metric_add(engine->runtime->metrics, total_metric(total), amount);

    pthread_mutex_lock(&activity->lock);
    HASH_FIND_STR(activity->repositories, repository, count);
    if (!count && HASH_COUNT(activity->repositories) < COUNTED_REPOSITORIES) {
        count = allocate(sizeof *count);
        text_copy(count->counted.repository, sizeof count->counted.repository, repository);
        HASH_ADD_STR(activity->repositories, counted.repository, count);
    }
    if (count)
        count->counted.totals[total] += amount;
    pthread_mutex_unlock(&activity->lock);
}

void activity_add_download(struct engine *engine, int64_t location, int64_t bytes)
{
    struct activity *activity = engine->activity;
    struct download_count *count = NULL;
    metric_add(engine->runtime->metrics, METRIC_DOWNLOADED_BYTES, bytes);

    pthread_mutex_lock(&activity->lock);
    HASH_FIND(hh, activity->downloads, &location, sizeof location, count);
    if (!count && HASH_COUNT(activity->downloads) < COUNTED_LOCATIONS) {
        count = allocate(sizeof *count);
        count->sent.location = location;
        HASH_ADD(hh, activity->downloads, sent.location, sizeof location, count);
    }
    if (count)
        count->sent.bytes += bytes;
    pthread_mutex_unlock(&activity->lock);
}

void activity_take(struct activity *activity, struct buffer *repositories, struct buffer *downloads)
{
    /* Clearing a table leaves its items linked to each other. */
    pthread_mutex_lock(&activity->lock);
    struct repository_count *repository = activity->repositories;
    struct download_count *download = activity->downloads;
    HASH_CLEAR(hh, activity->repositories);
    HASH_CLEAR(hh, activity->downloads);
    pthread_mutex_unlock(&activity->lock);

    for (struct repository_count *next; repository; repository = next) {
        next = repository->hh.next;
        buffer_append(repositories, &repository->counted, sizeof repository->counted);
        free(repository);
    }
    for (struct download_count *next; download; download = next) {
        next = download->hh.next;
        buffer_append(downloads, &download->sent, sizeof download->sent);
        free(download);
    }
}
