/* The journal keeps only a sample of lookups, so a job's report is gathered apart from it. Each
 * replica counts in memory, for each job and tool, and copies the first few misses. A task works
 * out the reasons for those, and adds all that is new to the database.
 *
 * A job may ask any replica for its report, so the task runs often. */
#include "engine/admin/job_reports.h"

#include "base/buildkit.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tools.h"
#include "engine/admin/diagnose.h"
#include "engine/job_report.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    TALLIES_KEPT = 16384,
    PENDING_MISSES = 256,
};

struct tally {
    struct job_totals unwritten;
    int misses_copied;
    int64_t written_at;
};

struct pending_miss {
    struct job_tool tool;
    int64_t asked_at;
    enum outcome outcome;
    struct packed_list keys;
    struct packed_list scopes;
    char version[VERSION_MAX_BYTES + 1];
    char repository[REPOSITORY_MAX_BYTES + 1];
};

struct job_reports {
    pthread_mutex_t lock;
    struct buffer tallies; /* of struct tally, in order of job and tool */
    struct buffer pending; /* of struct pending_miss */

    struct job_report writing; /* belongs to the task */
};

static struct job_report empty_report(void)
{
    return (struct job_report){buffer_with_limit(SIZE_MAX), buffer_with_limit(SIZE_MAX)};
}

void job_report_free(struct job_report *report)
{
    buffer_free(&report->totals);
    buffer_free(&report->misses);
}

struct job_reports *job_reports_open(void)
{
    struct job_reports *reports = allocate(sizeof *reports);
    pthread_mutex_init(&reports->lock, NULL);
    reports->tallies = buffer_with_limit(TALLIES_KEPT * sizeof(struct tally));
    reports->pending = buffer_with_limit(PENDING_MISSES * sizeof(struct pending_miss));
    reports->writing = empty_report();
    return reports;
}

void job_reports_close(struct job_reports *reports)
{
    job_report_free(&reports->writing);
    buffer_free(&reports->pending);
    buffer_free(&reports->tallies);
    pthread_mutex_destroy(&reports->lock);
    free(reports);
}

/* On v2 it hashes its version, and on v1 a finalize has no key. */
static bool is_of_sccache(const char *version, const char *key)
{
    return text_after(version, "sccache-") || (key && text_after(key, "sccache/"));
}

/* BuildKit and sccache use the Actions cache, but their many misses would hide the others. */
static struct job_tool tool_of(const struct job *job, const char *version, const char *key)
{
    struct job_tool tool = {.job = job->id};
    const char *name = tool_names[tool_of_version(version)];
    if (is_buildkit_version(version))
        name = "buildkit";
    else if (!is_tool_version(version) && is_of_sccache(version, key))
        name = "sccache";
    text_copy(tool.name, sizeof tool.name, name);
    return tool;
}

/* Adds one if it is new. NULL if there is no room. */
static struct tally *tally_for(struct buffer *tallies, const struct job_tool *tool)
{
    struct tally *items = (struct tally *)tallies->data;
    const size_t count = tallies->size / sizeof *items;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = memcmp(&items[middle].unwritten.tool, tool, sizeof *tool);
        if (order == 0)
            return &items[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (!buffer_extend(tallies, sizeof *items))
        return NULL;
    struct tally *place = (struct tally *)tallies->data + low;
    memmove(place + 1, place, (count - low) * sizeof *place);
    *place = (struct tally){.unwritten.tool = *tool};
    return place;
}

static void copy_miss(struct engine *engine, struct tally *tally,
                      const struct answered_lookup *answered)
{
    if (!engine->settings->record_lookups || tally->misses_copied == JOB_MISSES_LISTED)
        return;
    struct pending_miss *miss =
        (struct pending_miss *)buffer_extend(&engine->job_reports->pending, sizeof *miss);
    if (!miss)
        return;

    const struct search *search = answered->search;
    tally->misses_copied++;
    miss->tool = tally->unwritten.tool;
    miss->asked_at = engine_now(engine);
    miss->outcome = answered->outcome;
    list_pack(&miss->keys, search->keys, search->key_count);
    list_pack(&miss->scopes, search->scopes, search->scope_count);
    text_copy(miss->version, sizeof miss->version, search->version);
    text_copy(miss->repository, sizeof miss->repository, search->repository);
}

void job_reports_note_lookup(struct engine *engine, const struct answered_lookup *answered,
                             int64_t hit_bytes)
{
    struct job_reports *reports = engine->job_reports;
    const struct search *search = answered->search;
    const struct job_tool tool = tool_of(answered->lookup->job, search->version, search->keys[0]);

    pthread_mutex_lock(&reports->lock);
    struct tally *tally = tally_for(&reports->tallies, &tool);
    if (tally && answered->outcome == OUTCOME_HIT) {
        tally->unwritten.hits++;
        tally->unwritten.hit_bytes += hit_bytes;
    } else if (tally) {
        tally->unwritten.misses++;
        copy_miss(engine, tally, answered);
    }
    pthread_mutex_unlock(&reports->lock);
}

void job_reports_note_save(struct engine *engine, const struct job *job, const char *version,
                           const char *key, int64_t size)
{
    struct job_reports *reports = engine->job_reports;
    const struct job_tool tool = tool_of(job, version, key);

    pthread_mutex_lock(&reports->lock);
    struct tally *tally = tally_for(&reports->tallies, &tool);
    if (tally) {
        tally->unwritten.saves++;
        tally->unwritten.saved_bytes += size;
    }
    pthread_mutex_unlock(&reports->lock);
}

/* A tally that has been written stays a while, to remember that its job's misses are listed. */
static void take_totals(struct buffer *tallies, int64_t now, struct buffer *taken)
{
    const int64_t idle_ms = tallies->size > tallies->limit / 2 ? 0 : MINUTE_MS;
    struct tally *items = (struct tally *)tallies->data;
    size_t kept = 0;
    for (size_t index = 0; index < tallies->size / sizeof *items; index++) {
        struct job_totals *totals = &items[index].unwritten;
        if (totals->hits + totals->misses + totals->saves > 0) {
            buffer_append(taken, totals, sizeof *totals);
            *totals = (struct job_totals){.tool = totals->tool};
            items[index].written_at = now;
        }
        if (now - items[index].written_at < idle_ms)
            items[kept++] = items[index];
    }
    tallies->size = kept * sizeof *items;
}

static enum status examine(struct engine *engine, const struct pending_miss *pending,
                           struct job_miss *miss)
{
    const char *keys[LOOKUP_MAX_KEYS];
    const char *scopes[JOB_MAX_SCOPES];
    const struct search search = {
        .repository = pending->repository,
        .version = pending->version,
        .scopes = scopes,
        .scope_count = list_unpack(&pending->scopes, scopes, COUNT_OF(scopes)),
        .keys = keys,
        .key_count = list_unpack(&pending->keys, keys, COUNT_OF(keys)),
    };
    const struct past_miss past = {
        .at = pending->asked_at, .job = pending->tool.job, .is_told_to_job = true};
    struct diagnosis diagnosis;
    struct error ignored;
    enum status status = diagnose(engine->catalog, &search, &past, &diagnosis, &ignored);
    if (status == STATUS_OK) {
        miss->outcome = diagnosis.outcome;
        miss->removal = diagnosis.removal;
        text_copy(miss->summary, sizeof miss->summary, diagnosis.summary);
    }
    return status;
}

/* A failure's own words may name hosts and paths, so a job is not told them. */
static const char *summary_before_examining(enum outcome outcome)
{
    switch (outcome) {
    case OUTCOME_STORE_FAILED:
        return "An entry matched, but the server could not read its store.";
    case OUTCOME_DATABASE_FAILED:
        return "The server's database failed.";
    case OUTCOME_BLOBS_GONE:
        return "The action's result is saved, but some of its outputs no longer are.";
    default:
        return "The reason could not be worked out.";
    }
}

/* After one failure, the rest go unexamined. */
static void explain_misses(struct engine *engine, struct buffer pending, struct buffer *explained)
{
    const struct pending_miss *next = (const struct pending_miss *)pending.data;
    enum status status = STATUS_OK;
    for (size_t left = pending.size / sizeof *next; left > 0; left--, next++) {
        struct job_miss miss = {
            .tool = next->tool, .asked_at = next->asked_at, .outcome = next->outcome};
        text_copy(miss.key, sizeof miss.key, next->keys.bytes);
        text_copy(miss.summary, sizeof miss.summary, summary_before_examining(miss.outcome));
        if (miss.outcome == OUTCOME_UNEXAMINED && status == STATUS_OK)
            status = examine(engine, next, &miss);
        buffer_append(explained, &miss, sizeof miss);
    }
}

static void take_news(struct engine *engine, struct job_report *news)
{
    struct job_reports *reports = engine->job_reports;
    pthread_mutex_lock(&reports->lock);
    take_totals(&reports->tallies, engine_now(engine), &news->totals);
    struct buffer pending = reports->pending;
    reports->pending = buffer_with_limit(pending.limit);
    pthread_mutex_unlock(&reports->lock);

    explain_misses(engine, pending, &news->misses);
    buffer_free(&pending);
}

enum status job_reports_write(struct engine *engine, struct progress *progress, struct error *error)
{
    struct job_report *writing = &engine->job_reports->writing;
    const bool was_left_over = writing->totals.size > 0;
    if (!was_left_over)
        take_news(engine, writing);
    if (writing->totals.size == 0)
        return STATUS_OK;

    enum status status = catalog_add_job_reports(engine->catalog, writing, error);
    if (status != STATUS_OK)
        return status;
    progress->items += (int64_t)(writing->totals.size / sizeof(struct job_totals));
    progress->more = was_left_over;
    job_report_free(writing);
    return STATUS_OK;
}

enum status engine_job_report(struct engine *engine, const struct job *job,
                              struct job_report *report, struct error *error)
{
    *report = empty_report();
    if (catalog_is_shared(engine->catalog))
        sleep_ms(2 * JOB_REPORTS_WRITE_MS);
    enum status status = engine_run(engine, TASK_WRITE_JOB_REPORTS, &(struct progress){0}, error);
    if (status == STATUS_OK)
        status = catalog_read_job_report(engine->catalog, job->id, report, error);
    return status;
}

void engine_label_repository(struct engine *engine, const struct job *job, const char *label)
{
    char marked[REPOSITORY_MAX_BYTES + 1];
    if (*job->repository_name || !is_repository_name(label) ||
        !text_format(marked, sizeof marked, "%s" UNVERIFIED_MARK, label))
        return;
    struct job labelled = *job;
    labelled.repository_name = marked;
    journal_note_caller(engine, &labelled, NULL);
}
