/* Restores wait in memory for up to a second, so that a hit costs no write. One that does not fit
 * or cannot be written is dropped, and its entry is then evicted by Cache Recency alone. */
#include "engine/space/dead_entries.h"

#include "base/buildkit.h"
#include "base/memory.h"
#include "catalog/dead_entries.h"
#include "engine/refs.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    PENDING_RESTORES = 1024
};

struct restores {
    pthread_mutex_t flushing;
    pthread_mutex_t lock;
    struct buffer pending; /* of struct restore, one for each job and partition */
};

static struct buffer no_restores(void)
{
    return buffer_with_limit(PENDING_RESTORES * sizeof(struct restore));
}

struct restores *restores_open(void)
{
    struct restores *restores = allocate(sizeof *restores);
    pthread_mutex_init(&restores->flushing, NULL);
    pthread_mutex_init(&restores->lock, NULL);
    restores->pending = no_restores();
    return restores;
}

void restores_close(struct restores *restores)
{
    pthread_mutex_destroy(&restores->flushing);
    pthread_mutex_destroy(&restores->lock);
    buffer_free(&restores->pending);
    free(restores);
}

/* A job supersedes only in the scope that it saves to, so a pull request cannot mark its base's
 * entries. BuildKit saves layers after it has read its index, so its indexes go by their keys. */
static bool may_be_superseded(const struct lookup *lookup, const struct hit *hit)
{
    const struct scope *own = &lookup->job->scopes[0];
    return own->writable && strcmp(hit->scope, own->name) == 0 &&
           strcmp(hit->key, lookup->keys[0]) != 0 && !is_buildkit_version(lookup->version);
}

static void replace_or_add(struct buffer *pending, const struct restore *restore)
{
    struct restore *items = (struct restore *)pending->data;
    for (size_t index = 0; index < pending->size / sizeof *items; index++)
        if (memcmp(&items[index], restore, offsetof(struct restore, location)) == 0) {
            items[index] = *restore;
            return;
        }
    buffer_append(pending, restore, sizeof *restore);
}

void restores_note(struct engine *engine, const struct lookup *lookup, const struct hit *hit,
                   int64_t location)
{
    if (!may_be_superseded(lookup, hit))
        return;
    const struct restore restore = {
        lookup->job->id, partition_of(lookup->job->repository, hit->scope, lookup->version),
        location};
    pthread_mutex_lock(&engine->restores->lock);
    replace_or_add(&engine->restores->pending, &restore);
    pthread_mutex_unlock(&engine->restores->lock);
}

enum status restores_flush(struct engine *engine, struct error *error)
{
    struct restores *restores = engine->restores;
    pthread_mutex_lock(&restores->flushing);

    pthread_mutex_lock(&restores->lock);
    struct buffer taken = restores->pending;
    restores->pending = no_restores();
    pthread_mutex_unlock(&restores->lock);

    enum status status = STATUS_OK;
    if (taken.size > 0)
        status = catalog_record_restores(engine->catalog, (const struct restore *)taken.data,
                                         taken.size / sizeof(struct restore), error);
    buffer_free(&taken);
    pthread_mutex_unlock(&restores->flushing);
    return status;
}

enum status dead_entries_mark(struct engine *engine, struct progress *progress, struct error *error)
{
    int64_t marked = 0;
    enum status status = restores_flush(engine, error);
    if (status == STATUS_OK)
        status = catalog_mark_ended_ref(engine->catalog, &marked, error);
    progress->more = status == STATUS_OK;
    progress->items += progress->more ? marked : 0;
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

enum status engine_end_ref(struct engine *engine, const char *repository, const char *ref,
                           struct error *error)
{
    enum status status = catalog_end_ref(engine->catalog, repository, ref, error);
    /* One step is enough for most repositories, and the task does the rest. */
    if (status == STATUS_OK)
        status = engine_step(engine, TASK_MARK_DEAD, &(struct progress){0}, error);
    return status;
}

enum status engine_reopen_ref(struct engine *engine, const char *repository, const char *ref,
                              struct error *error)
{
    return catalog_reopen_ref(engine->catalog, repository, ref, error);
}
