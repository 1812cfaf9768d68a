#include "engine/rules/owners.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/names.h"

#include <stdlib.h>

enum {
    SLOTS = 4096
};

/* Each repository has one slot, and takes it from whichever had it before. */
struct owners {
    pthread_mutex_t lock;
    struct github_ids slots[SLOTS];
};

struct owners *owners_open(void)
{
    struct owners *owners = allocate(sizeof *owners);
    pthread_mutex_init(&owners->lock, NULL);
    return owners;
}

void owners_close(struct owners *owners)
{
    pthread_mutex_destroy(&owners->lock);
    free(owners);
}

static void remember(struct owners *owners, const char *repository, const char *owner)
{
    struct github_ids ids;
    if (!text_copy(ids.repository, sizeof ids.repository, repository) ||
        !text_copy(ids.owner, sizeof ids.owner, owner) || !*owner)
        return;
    pthread_mutex_lock(&owners->lock);
    owners->slots[text_hash(repository) % SLOTS] = ids;
    pthread_mutex_unlock(&owners->lock);
}

void owner_note(struct engine *engine, const struct job *job)
{
    if (engine->settings->rules_file)
        remember(engine->owners, job->repository, job->owner);
}

enum status owner_find(struct engine *engine, const char *repository, struct github_ids *ids,
                       struct error *error)
{
    struct owners *owners = engine->owners;
    pthread_mutex_lock(&owners->lock);
    *ids = owners->slots[text_hash(repository) % SLOTS];
    pthread_mutex_unlock(&owners->lock);
    if (strcmp(ids->repository, repository) == 0)
        return STATUS_OK;

    /* Only GitHub's repositories, whose ids are numbers, have an owner. */
    *ids = (struct github_ids){0};
    if (!parse_count(repository, &(int64_t){0}))
        return STATUS_OK;
    enum status status = catalog_find_owner(engine->catalog, repository, ids->owner, error);
    remember(owners, repository, ids->owner);
    return status;
}
