/* A restore key matches the entry that was saved last, so order is part of what is copied. Threads
 * take entries in order and fetch them side by side; each then waits for its turn to commit.
 *
 * An old entry may come late, after a copy that was filtered or that failed for it. The newer ones
 * that it would hide from a restore key are then copied again. */
#include "engine/copy.h"

#include "base/text.h"
#include "engine/copy/fetch.h"
#include "engine/input.h"
#include "engine/rules/budgets.h"
#include "engine/rules/owners.h"
#include "engine/tools/search.h"

#include <sys/param.h>

/* The caller can show progress only between calls. */
#define STARTING_MS (5 * SECOND_MS)
/* An Upload that waits for its turn must not look abandoned. */
#define TOUCH_MS (10 * SECOND_MS)
#define ID_CHARACTERS "0123456789abcdef-"

enum {
    /* The second tells a source that has died in mid-transfer from an entry that is damaged. */
    FETCH_ATTEMPTS = 2
};

struct copying {
    struct engine *engine;
    struct copy *copy;
    int64_t last_start_ms;
    atomic_size_t commits;

    pthread_mutex_t lock; /* also of copy->done, which is whose turn it is */
    pthread_cond_t turn_passed;
    size_t taken;
    enum status status;
    struct error *error;
};

static enum status check_entry(const struct copy *copy, const struct copied_entry *entry,
                               struct error *error)
{
    const struct {
        const char *name;
        const char *text;
        size_t limit_bytes;
    } texts[] = {
        {"repository id", entry->repository, REPOSITORY_MAX_BYTES},
        {"owner id", entry->history.owner, GITHUB_ID_MAX_BYTES},
        {"scope", entry->scope, SCOPE_MAX_BYTES},
        {"version", entry->version, VERSION_MAX_BYTES},
        {"repository name", entry->repository_name, PROVENANCE_MAX_BYTES},
        {"run", entry->run, PROVENANCE_MAX_BYTES},
        {"workflow", entry->workflow, PROVENANCE_MAX_BYTES},
        {"actor", entry->actor, PROVENANCE_MAX_BYTES},
        {"tool headers", entry->tool_headers, TOOL_HEADERS_MAX_BYTES},
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        if (strlen(texts[index].text) > texts[index].limit_bytes)
            return fail(error, STATUS_INVALID, "the %s is over the limit of %zu bytes",
                        texts[index].name, texts[index].limit_bytes);
    if (entry->id[strspn(entry->id, ID_CHARACTERS)] ||
        entry->location[strspn(entry->location, ID_CHARACTERS)])
        return fail(error, STATUS_INVALID, "its ids are not a cache server's");
    if (!*entry->repository || (!copy->is_foreign && entry->size == SIZE_UNKNOWN))
        return fail(error, STATUS_INVALID, "its repository or its size is missing");

    enum status status = key_check(entry->key, error);
    /* There, any job may choose a version that is a build tool's here. */
    if (status == STATUS_OK && (copy->is_foreign || !is_tool_version(entry->version)))
        status = version_check(entry->version, error);
    return status;
}

/* STATUS_EXISTS unless an older entry was committed after it. Build tools match whole keys only. */
static enum status check_order(struct engine *engine, const struct copied_entry *entry,
                               struct error *error)
{
    if (is_tool_version(entry->version))
        return STATUS_EXISTS;
    const struct entry_name name = {entry->repository, entry->scope, entry->version, entry->key};
    int64_t last_save = 0;
    enum status status = catalog_last_save_time(engine->catalog, &name, &last_save, error);
    return status == STATUS_OK && last_save >= entry->history.created_at ? STATUS_EXISTS : status;
}

/* STATUS_EXISTS if it is not needed. */
static enum status check_need(const struct copying *copying, const struct copied_entry *entry,
                              struct error *error)
{
    const struct search search = {.repository = entry->repository,
                                  .version = entry->version,
                                  .scopes = &entry->scope,
                                  .scope_count = 1,
                                  .keys = &entry->key,
                                  .key_count = 1};
    const struct entry_history *history = &entry->history;
    struct tool_entry here;
    enum status status = tool_entry_find(copying->engine, &search, &here, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT || status == STATUS_DAMAGED ? STATUS_OK : status;
    if (here.location.created_at != history->created_at)
        return here.location.created_at < history->created_at ? STATUS_OK : STATUS_EXISTS;

    /* github-actions-cache-server took the earlier copy itself for an access. */
    if (history->accessed_at > 0 && !copying->copy->is_foreign)
        status =
            catalog_update_history(copying->engine->catalog, here.location.number, history, error);
    return status == STATUS_OK ? check_order(copying->engine, entry, error) : status;
}

static enum status prepare(const struct copying *copying, const struct copied_entry *entry,
                           struct whole_save *save, struct error *error)
{
    enum status status = check_entry(copying->copy, entry, error);
    if (status == STATUS_OK)
        status = check_need(copying, entry, error);
    if (status != STATUS_OK)
        return status;
    for (int attempt = 1;; attempt++) {
        status = copy_fetch(copying->copy, entry, save, error);
        if (status != STATUS_DAMAGED || attempt == FETCH_ATTEMPTS)
            return status;
        whole_save_close(save);
    }
}

/* False if an earlier entry has stopped the copy. */
static bool wait_for_turn(struct copying *copying, size_t index, const struct whole_save *save)
{
    int64_t touch_at = monotonic_ms() + TOUCH_MS;
    pthread_mutex_lock(&copying->lock);
    while (copying->copy->done < index && copying->status == STATUS_OK) {
        if (condition_wait_until(&copying->turn_passed, &copying->lock, touch_at))
            continue;
        pthread_mutex_unlock(&copying->lock);
        /* If the Upload is lost, its commit says so. */
        if (save->has_upload)
            (void)!engine_touch_upload(copying->engine, save->upload, &(struct error){0});
        touch_at = monotonic_ms() + TOUCH_MS;
        pthread_mutex_lock(&copying->lock);
    }
    bool has_turn = copying->status == STATUS_OK;
    pthread_mutex_unlock(&copying->lock);
    return has_turn;
}

/* False if the status is of a whole server, and not of this entry. */
static bool note_outcome(struct copied_entry *entry, enum status status)
{
    switch (status) {
    case STATUS_OK:
        entry->outcome = COPY_COPIED;
        return true;
    case STATUS_EXISTS:
        entry->outcome = COPY_PRESENT;
        return true;
    case STATUS_ABSENT:
        entry->outcome = COPY_GONE;
        return true;
    default:
        entry->outcome = COPY_FAILED;
        return status == STATUS_DAMAGED || status == STATUS_INVALID || status == STATUS_TOO_LARGE;
    }
}

static void pass_turn(struct copying *copying, struct copied_entry *entry, enum status status)
{
    pthread_mutex_lock(&copying->lock);
    if (note_outcome(entry, status))
        copying->copy->done++;
    else
        copying->status = fail(copying->error, STATUS_UNAVAILABLE, "%s", entry->problem.message);
    pthread_cond_broadcast(&copying->turn_passed);
    pthread_mutex_unlock(&copying->lock);
}

static enum status commit(struct copying *copying, struct copied_entry *entry,
                          struct whole_save *save)
{
    enum status status = whole_save_commit(save, &entry->problem);
    copying->commits++;
    entry->copied_bytes = status == STATUS_OK ? save->size : 0;
    /* Here it is the Upload that has gone, and not the source's entry. */
    return status == STATUS_ABSENT ? STATUS_UNAVAILABLE : status;
}

/* A repository's unfinished Uploads may not pass its budget together, and its jobs need room too.
 * So its entries are fetched side by side only if they are sure to stay within half of it. */
static bool may_fetch_ahead(const struct copying *copying, size_t index)
{
    const struct copied_entry *entries = copying->copy->entries;
    const char *repository = entries[index].repository;
    const int64_t budget = repository_budget(copying->engine, repository);
    const int64_t most_bytes = budget / 2 / COPY_STREAMS;
    /* The other streams can have only the entries just before this one. */
    for (size_t other = index - MIN(index, COPY_STREAMS - 1); budget > 0 && other <= index; other++)
        if (strcmp(entries[other].repository, repository) == 0 &&
            (entries[other].size == SIZE_UNKNOWN || entries[other].size > most_bytes))
            return false;
    return true;
}

static void copy_entry(struct copying *copying, size_t index)
{
    struct copied_entry *entry = &copying->copy->entries[index];
    const struct job job = {.repository = entry->repository,
                            .owner = entry->history.owner,
                            .scopes = {{entry->scope, .writable = true}},
                            .scope_count = 1,
                            .repository_name = entry->repository_name,
                            .run = entry->run,
                            .workflow = entry->workflow,
                            .actor = entry->actor};
    struct whole_save save = {
        .engine = copying->engine,
        .reservation = {&job, entry->key, entry->version, entry->size, .client = entry->client,
                        .runner = entry->runner},
        .place = {entry->scope, entry->tool_headers},
        .history = &entry->history,
    };

    /* A budget may go by the owner, which no job has told this server yet. */
    owner_note(copying->engine, &job);
    if (!may_fetch_ahead(copying, index) && !wait_for_turn(copying, index, &save))
        return;

    const size_t commits_before = copying->commits;
    enum status status = prepare(copying, entry, &save, &entry->problem);
    if (wait_for_turn(copying, index, &save)) {
        if (status == STATUS_EXISTS && copying->commits > commits_before)
            status = prepare(copying, entry, &save, &entry->problem);
        pass_turn(copying, entry, status == STATUS_OK ? commit(copying, entry, &save) : status);
    }
    whole_save_close(&save);
}

static bool take_entry(struct copying *copying, size_t *index)
{
    pthread_mutex_lock(&copying->lock);
    bool is_taken = copying->status == STATUS_OK && copying->taken < copying->copy->count &&
                    (copying->taken == 0 || monotonic_ms() < copying->last_start_ms);
    *index = copying->taken;
    copying->taken += is_taken;
    pthread_mutex_unlock(&copying->lock);
    return is_taken;
}

static void *copy_entries(void *copying)
{
    for (size_t index = 0; take_entry(copying, &index);)
        copy_entry(copying, index);
    return NULL;
}

enum status engine_copy(struct engine *engine, struct copy *copy, struct error *error)
{
    enum status status = copy_source_check(copy->url, copy->key, error);
    if (status != STATUS_OK)
        return status;
    struct copying copying = {engine, copy, monotonic_ms() + STARTING_MS,
                              .lock = PTHREAD_MUTEX_INITIALIZER, .error = error};
    condition_init(&copying.turn_passed);

    /* This thread is one of the streams, so the copy goes on if no other can be started. */
    pthread_t threads[COPY_STREAMS - 1];
    size_t started = 0;
    while (started < COUNT_OF(threads) &&
           pthread_create(&threads[started], NULL, copy_entries, &copying) == 0)
        started++;
    copy_entries(&copying);
    while (started > 0)
        pthread_join(threads[--started], NULL);

    pthread_cond_destroy(&copying.turn_passed);
    pthread_mutex_destroy(&copying.lock);
    return copying.status;
}
