/* Requests copy their lookups and callers into a draft in memory. Once a second a task takes that
 * draft, works out the reasons for its misses, and writes it to the database.
 *
 * Each repository may add only its share to a draft, so a flood from one leaves room for the
 * others. Shares are counted by a hash of the repository, and checking one takes no lock.
 *
 * A draft that could not be written is kept, and the next one fills up behind it. So an outage of
 * the database is on record afterwards, and takes bounded memory. */
#include "engine/admin/journal.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/tools.h"
#include "engine/admin/activity.h"
#include "engine/admin/diagnose.h"
#include "engine/admin/messages.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SHARES = 512,
    DRAFTED_CALLERS = 256,
};

struct sample {
    struct recorded_lookup lookup;
    struct job_id job;
    size_t key_count;
    char keys[]; /* all of them, each with its NUL: the record may have room only for the first */
};

struct draft {
    struct sample *samples[SAMPLED_LOOKUPS];
    size_t sample_count;
    struct buffer callers;      /* of struct caller */
    struct buffer repositories; /* of struct repository_activity */
    struct buffer downloads;    /* of struct sent_bytes */
};

struct share {
    atomic_uint caller; /* a hash of the last caller that was drafted, and whether it was refused */
    atomic_uint lookups[2][2]; /* by whether they are a build tool's, and whether they hit */
};

struct journal {
    struct share shares[SHARES];
    pthread_mutex_t lock;
    struct draft filling;

    /* These belong to the task that writes. */
    struct draft writing;
    bool is_left_over;
    int64_t written_totals[TOTAL_COUNT];
};

static void draft_clear(struct draft *draft)
{
    while (draft->sample_count > 0)
        free(draft->samples[--draft->sample_count]);
    buffer_free(&draft->callers);
    draft->callers = buffer_with_limit(DRAFTED_CALLERS * sizeof(struct caller));
    buffer_free(&draft->repositories);
    buffer_free(&draft->downloads);
    draft->repositories = draft->downloads = buffer_with_limit(SIZE_MAX);
}

struct journal *journal_open(void)
{
    struct journal *journal = allocate(sizeof *journal);
    pthread_mutex_init(&journal->lock, NULL);
    draft_clear(&journal->filling);
    draft_clear(&journal->writing);
    return journal;
}

void journal_close(struct journal *journal)
{
    draft_clear(&journal->filling);
    draft_clear(&journal->writing);
    pthread_mutex_destroy(&journal->lock);
    free(journal);
}

/* NULL if the draft is full. */
static struct caller *place_for_caller(struct draft *draft, const char *id)
{
    struct caller *callers = (struct caller *)draft->callers.data;
    for (size_t index = 0; index < draft->callers.size / sizeof *callers; index++)
        if (strcmp(callers[index].id, id) == 0)
            return &callers[index];
    struct caller *added = (struct caller *)buffer_extend(&draft->callers, sizeof *callers);
    if (added)
        *added = (struct caller){0};
    return added;
}

void journal_note_caller(struct engine *engine, const struct job *job, const char *refusal)
{
    struct journal *journal = engine->journal;
    uint32_t hash = text_hash(job->repository);
    /* A call that tells more than the last is drafted too, and one that tells less erases nothing.
     * The server's own tokens give the id as the name. */
    bool has_name = *job->repository_name && strcmp(job->repository_name, job->repository) != 0;
    uint32_t mark = hash << 4 | (*job->owner ? 8 : 0) | (has_name ? 4 : 0) | (refusal ? 1 : 2);
    struct share *share = &journal->shares[hash % SHARES];
    if (refusal)
        metric_add(engine->runtime->metrics, METRIC_UNLISTED_REQUESTS, 1);
    if (share->caller == mark)
        return;

    pthread_mutex_lock(&journal->lock);
    struct caller *caller = place_for_caller(&journal->filling, job->repository);
    if (caller) {
        caller->seen_at = engine_now(engine);
        text_copy(caller->id, sizeof caller->id, job->repository);
        if (*job->owner)
            text_copy(caller->owner, sizeof caller->owner, job->owner);
        if (has_name || !*caller->name)
            text_copy(caller->name, sizeof caller->name, job->repository_name);
        text_copy(caller->refusal, sizeof caller->refusal, refusal ? refusal : "");
    }
    share->caller = mark;
    pthread_mutex_unlock(&journal->lock);
}

static bool claim_share(struct journal *journal, const char *repository, bool is_tool, bool is_hit)
{
    static const unsigned sizes[2][2] = {
        {SAMPLED_MISSES_PER_REPOSITORY, SAMPLED_HITS_PER_REPOSITORY},
        {SAMPLED_TOOL_MISSES_PER_REPOSITORY, SAMPLED_TOOL_HITS_PER_REPOSITORY},
    };
    atomic_uint *taken = &journal->shares[text_hash(repository) % SHARES].lookups[is_tool][is_hit];
    unsigned most = sizes[is_tool][is_hit];
    return *taken < most && atomic_fetch_add(taken, 1) < most;
}

static struct sample *sample_with_keys(const struct search *search)
{
    size_t size = 0;
    for (size_t index = 0; index < search->key_count; index++)
        size += strlen(search->keys[index]) + 1;
    struct sample *sample = allocate(sizeof *sample + size);
    for (char *end = sample->keys; sample->key_count < search->key_count; sample->key_count++)
        end = stpcpy(end, search->keys[sample->key_count]) + 1;
    return sample;
}

static struct sample *sample_of(const struct engine *engine, const struct answered_lookup *answered)
{
    const struct job *job = answered->lookup->job;
    const struct search *search = answered->search;
    const char *client = answered->lookup->client;
    struct sample *sample = sample_with_keys(search);
    struct recorded_lookup *lookup = &sample->lookup;

    sample->job = job->id;
    lookup->asked_at = engine_now(engine);
    lookup->outcome = answered->outcome;
    list_pack(&lookup->keys, search->keys, search->key_count);
    list_pack(&lookup->scopes, search->scopes, search->scope_count);
    text_copy(lookup->version, sizeof lookup->version, search->version);
    text_copy(lookup->repository, sizeof lookup->repository, job->repository);
    text_copy(lookup->run, sizeof lookup->run, job->run);
    text_copy(lookup->workflow, sizeof lookup->workflow, job->workflow);
    if (client && text_is_valid(bytes_of_text(client)))
        text_copy(lookup->client, sizeof lookup->client, client);

    const struct match *match = answered->match;
    if (answered->outcome == OUTCOME_HIT)
        summarize_hit(search, match->key, search->scopes[match->scope_index], lookup->summary);
    else if (answered->outcome != OUTCOME_UNEXAMINED)
        summarize_failure(answered->outcome, answered->failure, lookup->summary);
    return sample;
}

static bool draft_lookup(struct engine *engine, const struct answered_lookup *answered)
{
    struct journal *journal = engine->journal;
    bool is_tool = is_tool_version(answered->search->version);
    if (!engine->settings->record_lookups ||
        !claim_share(journal, answered->search->repository, is_tool,
                     answered->outcome == OUTCOME_HIT))
        return false;

    struct sample *sample = sample_of(engine, answered);
    pthread_mutex_lock(&journal->lock);
    bool fits = journal->filling.sample_count < (is_tool ? SAMPLED_TOOL_LOOKUPS : SAMPLED_LOOKUPS);
    if (fits)
        journal->filling.samples[journal->filling.sample_count++] = sample;
    pthread_mutex_unlock(&journal->lock);
    if (!fits)
        free(sample);
    return fits;
}

static void count_miss(struct engine *engine, const char *version, enum outcome reason)
{
    if (!is_tool_version(version))
        metric_add(engine->runtime->metrics, outcome_metric(reason), 1);
}

void journal_note_lookup(struct engine *engine, const struct answered_lookup *answered)
{
    bool will_be_examined =
        draft_lookup(engine, answered) && answered->outcome == OUTCOME_UNEXAMINED;
    if (answered->outcome != OUTCOME_HIT && !will_be_examined)
        count_miss(engine, answered->search->version, answered->outcome);
}

static void take_draft(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    struct draft empty = journal->writing;
    journal->writing = journal->filling;
    journal->filling = empty;
    for (struct share *share = journal->shares; share < journal->shares + SHARES; share++) {
        atomic_store_explicit(&share->caller, 0, memory_order_relaxed);
        for (size_t index = 0; index < 4; index++)
            atomic_store_explicit(&share->lookups[index / 2][index % 2], 0, memory_order_relaxed);
    }
    pthread_mutex_unlock(&journal->lock);
}

static enum status examine(struct engine *engine, struct sample *sample, struct error *error)
{
    struct recorded_lookup *lookup = &sample->lookup;
    const char *keys[LOOKUP_MAX_KEYS] = {sample->keys};
    for (size_t index = 1; index < sample->key_count; index++)
        keys[index] = keys[index - 1] + strlen(keys[index - 1]) + 1;
    const char *scopes[JOB_MAX_SCOPES];
    const struct search search = {
        .repository = lookup->repository,
        .version = lookup->version,
        .scopes = scopes,
        .scope_count = list_unpack(&lookup->scopes, scopes, COUNT_OF(scopes)),
        .keys = keys,
        .key_count = sample->key_count,
    };
    struct diagnosis diagnosis;
    enum status status = diagnose(engine->catalog, &search,
                                  &(struct past_miss){.at = lookup->asked_at, .job = sample->job},
                                  &diagnosis, error);
    if (status != STATUS_OK)
        return status;

    lookup->outcome = diagnosis.outcome;
    lookup->removal = diagnosis.removal;
    text_copy(lookup->summary, sizeof lookup->summary, diagnosis.summary);
    log_event(engine->runtime->log, is_tool_version(lookup->version) ? LOG_DEBUG : LOG_INFO,
              "miss explained", LOG_TEXT("repository", lookup->repository),
              LOG_TEXT("key", keys[0]), LOG_TEXT("reason", outcome_name(lookup->outcome)),
              LOG_TEXT("summary", lookup->summary));
    return STATUS_OK;
}

/* After one failure, the rest go on record unexamined. */
static void examine_misses(struct engine *engine, const struct draft *draft)
{
    enum status status = STATUS_OK;
    struct error error;
    for (size_t index = 0; index < draft->sample_count; index++) {
        struct recorded_lookup *lookup = &draft->samples[index]->lookup;
        if (lookup->outcome != OUTCOME_UNEXAMINED)
            continue;
        if (status == STATUS_OK)
            status = examine(engine, draft->samples[index], &error);
        if (status != STATUS_OK)
            text_format(lookup->summary, sizeof lookup->summary,
                        "The reason could not be worked out: %s", error.message);
        count_miss(engine, lookup->version, lookup->outcome);
    }
}

static enum status write_draft(struct engine *engine, struct error *error)
{
    struct journal *journal = engine->journal;
    const struct draft *draft = &journal->writing;
    const struct recorded_lookup *lookups[SAMPLED_LOOKUPS];
    struct journal_page page = {
        .lookups = lookups,
        .lookup_count = draft->sample_count,
        .callers = (const struct caller *)draft->callers.data,
        .caller_count = draft->callers.size / sizeof(struct caller),
        .repositories = (const struct repository_activity *)draft->repositories.data,
        .repository_count = draft->repositories.size / sizeof(struct repository_activity),
        .downloads = (const struct sent_bytes *)draft->downloads.data,
        .download_count = draft->downloads.size / sizeof(struct sent_bytes),
    };
    for (size_t index = 0; index < draft->sample_count; index++)
        lookups[index] = &draft->samples[index]->lookup;

    bool has_news = page.lookup_count > 0 || page.caller_count > 0 || page.repository_count > 0 ||
                    page.download_count > 0;
    for (enum total total = 0; total < TOTAL_COUNT; total++) {
        page.totals[total] = metric_value(engine->runtime->metrics, total_metric(total)) -
                             journal->written_totals[total];
        has_news |= page.totals[total] != 0;
    }
    enum status status =
        has_news ? catalog_write_journal(engine->catalog, &page, error) : STATUS_OK;
    for (enum total total = 0; status == STATUS_OK && total < TOTAL_COUNT; total++)
        journal->written_totals[total] += page.totals[total];
    return status;
}

enum status journal_write(struct engine *engine, struct progress *progress, struct error *error)
{
    struct journal *journal = engine->journal;
    bool was_left_over = journal->is_left_over;
    if (!was_left_over) {
        take_draft(journal);
        activity_take(engine->activity, &journal->writing.repositories,
                      &journal->writing.downloads);
        examine_misses(engine, &journal->writing);
    }
    enum status status = write_draft(engine, error);
    journal->is_left_over = status != STATUS_OK;
    if (status != STATUS_OK)
        return status;

    progress->items += (int64_t)journal->writing.sample_count;
    progress->more = was_left_over;
    draft_clear(&journal->writing);
    return STATUS_OK;
}

enum status journal_trim(struct engine *engine, struct progress *progress, struct error *error)
{
    /* Each step counts through what is kept, so a trickle of new rows waits for the next turn. */
    const int64_t trickle = 1000;
    int64_t deleted = 0;
    enum status status = catalog_trim_journal(engine->catalog, &deleted, error);
    progress->items += deleted;
    progress->more = deleted > trickle;
    return status;
}
