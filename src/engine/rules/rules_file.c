/* The file is read whole every second, and compared with the last reading. That sees every way of
 * changing it, such as an editor's rename or the symlink that Kubernetes swaps.
 *
 * Only the watching task changes anything here, so it reads without the lock. */
#include "engine/rules/rules_file.h"

#include "base/files.h"
#include "base/memory.h"
#include "engine/names.h"

#include <stdlib.h>

struct rules_file {
    pthread_rwlock_t lock;
    struct rules rules;
    struct rules_state state;
    _Atomic int64_t revision;
    atomic_bool is_asked_for;

    struct buffer text;      /* at the last reading */
    struct error unreadable; /* why that failed; empty if it did not */
    int64_t changed_at;
    bool is_judged;
};

struct rules_file *rules_file_open(void)
{
    struct rules_file *file = allocate(sizeof *file);
    pthread_rwlock_init(&file->lock, NULL);
    return file;
}

void rules_file_close(struct rules_file *file)
{
    buffer_free(&file->text);
    rules_free(&file->rules);
    pthread_rwlock_destroy(&file->lock);
    free(file);
}

const struct rules *rules_hold(struct engine *engine)
{
    pthread_rwlock_rdlock(&engine->rules_file->lock);
    return &engine->rules_file->rules;
}

void rules_release(struct engine *engine)
{
    pthread_rwlock_unlock(&engine->rules_file->lock);
}

int64_t rules_revision(const struct engine *engine)
{
    return engine->rules_file->revision;
}

struct rules_state engine_rules_state(struct engine *engine)
{
    rules_hold(engine);
    struct rules_state state = engine->rules_file->state;
    rules_release(engine);
    return state;
}

struct pattern *rules_match_at(const struct rules *rules, size_t index)
{
    if (index < rules->budget_count)
        return &rules->budgets[index].match;
    index -= rules->budget_count;
    return index < rules->retention_count ? &rules->retention[index].match : NULL;
}

enum status rules_list_allowed(const struct engine *engine, const struct rules *rules,
                               struct pattern_list *allowed, struct error *error)
{
    enum status status = allow_list_parse(engine->settings->allowed_repositories, allowed, error);
    for (size_t index = 0; index < rules->allow.count; index++)
        pattern_list_add(allowed, &rules->allow.items[index]);
    return status;
}

/* Names are resolved in the background, so their ids may come or change at any time. */
static void refresh_ids(struct engine *engine, struct rules *rules)
{
    struct rules_file *file = engine->rules_file;
    struct pattern *match = NULL;
    for (size_t index = 0; (match = rules_match_at(rules, index)); index++) {
        struct github_ids ids = engine_pattern_ids(engine, match);
        if (strcmp(ids.owner, match->ids.owner) == 0 &&
            strcmp(ids.repository, match->ids.repository) == 0)
            continue;
        pthread_rwlock_wrlock(&file->lock);
        match->ids = ids;
        file->revision++;
        pthread_rwlock_unlock(&file->lock);
    }
}

static enum status use_patterns(struct engine *engine, const struct rules *rules,
                                struct error *error)
{
    struct pattern_list allowed = {0};
    struct pattern_list others = {0};
    for (size_t index = 0; rules_match_at(rules, index); index++)
        pattern_list_add(&others, rules_match_at(rules, index));
    enum status status = rules_list_allowed(engine, rules, &allowed, error);
    if (status == STATUS_OK)
        status =
            read_only_list_parse(engine->settings->read_only_api_key_repositories, &others, error);
    if (status == STATUS_OK)
        status = engine_use_patterns(engine, allowed, others, error);
    pattern_list_free(&allowed);
    pattern_list_free(&others);
    return status;
}

/* Leaves the old rules in `rules`. */
static void put_in_force(struct engine *engine, struct rules *rules)
{
    struct rules_file *file = engine->rules_file;
    refresh_ids(engine, rules);
    pthread_rwlock_wrlock(&file->lock);
    struct rules old = file->rules;
    file->rules = *rules;
    file->state = (struct rules_state){engine_now(engine), .budget_count = rules->budget_count};
    file->revision++;
    pthread_rwlock_unlock(&file->lock);
    *rules = old;

    log_event(engine->runtime->log, LOG_INFO, "rules loaded",
              LOG_NUMBER("allow", file->rules.allow.count),
              LOG_NUMBER("repositories", file->rules.budget_count),
              LOG_NUMBER("retention", file->rules.retention_count));
    for (size_t index = 0; index < file->rules.allow.count; index++)
        if (file->rules.allow.items[index].kind == PATTERN_ANY &&
            strcmp(engine->settings->actions_token_issuer, GITHUB_ISSUER) == 0)
            log_message(engine->runtime->log, LOG_WARNING,
                        "the * in allow admits every repository on github.com");
}

static void read_file(struct engine *engine)
{
    struct rules_file *file = engine->rules_file;
    struct buffer text = buffer_with_limit(RULES_MAX_BYTES);
    struct error unreadable = {0};
    if (file_read(engine->settings->rules_file, &text, &unreadable) != STATUS_OK)
        buffer_clear(&text);

    if (text.size != file->text.size ||
        memcmp(buffer_text(&text), buffer_text(&file->text), text.size) != 0 ||
        strcmp(unreadable.message, file->unreadable.message) != 0) {
        file->changed_at = engine_now(engine);
        file->is_judged = false;
    }
    buffer_free(&file->text);
    file->text = text;
    file->unreadable = unreadable;
}

/* Puts the last reading in force. STATUS_INVALID is a fault of the file. */
static enum status adopt(struct engine *engine, struct error *error)
{
    const struct rules_file *file = engine->rules_file;
    const char *path = engine->settings->rules_file;
    if (*file->unreadable.message)
        return fail(error, STATUS_INVALID, "%s", file->unreadable.message);

    struct rules rules;
    enum status status = rules_parse(buffer_bytes(&file->text), &rules, error);
    if (status == STATUS_OK)
        status = use_patterns(engine, &rules, error);
    else
        error_describe(error, "%s, %s", path, error->message);
    if (status == STATUS_OK)
        put_in_force(engine, &rules);
    rules_free(&rules);
    return status;
}

enum status rules_start(struct engine *engine, struct error *error)
{
    enum status status = use_patterns(engine, &engine->rules_file->rules, error);
    if (status != STATUS_OK || !engine->settings->rules_file)
        return status;
    read_file(engine);
    status = adopt(engine, error);
    engine->rules_file->is_judged = true;
    return status == STATUS_INVALID ? fail(error, status, "RULES_FILE: %s", error->message)
                                    : status;
}

static void report_mistake(struct engine *engine, const struct error *mistake)
{
    struct rules_file *file = engine->rules_file;
    pthread_rwlock_wrlock(&file->lock);
    file->state.problem = *mistake;
    pthread_rwlock_unlock(&file->lock);
    log_event(engine->runtime->log, LOG_ERROR, "keeping the old rules",
              LOG_TEXT("error", mistake->message));
}

enum status rules_watch(struct engine *engine, struct progress *progress, struct error *error)
{
    struct rules_file *file = engine->rules_file;
    if (!engine->settings->rules_file)
        return STATUS_OK;
    bool is_asked_for = atomic_exchange(&file->is_asked_for, false);
    refresh_ids(engine, &file->rules);
    read_file(engine);
    /* A clock that was set back must not hold the change up. */
    bool has_settled = llabs(engine_now(engine) - file->changed_at) >= RULES_SETTLE_MS;
    if (!is_asked_for && (file->is_judged || !has_settled))
        return STATUS_OK;

    enum status status = adopt(engine, error);
    progress->items += status == STATUS_OK;
    if (status == STATUS_INVALID) {
        report_mistake(engine, error);
        status = STATUS_OK;
    }
    file->is_judged = status == STATUS_OK;
    return status;
}

void engine_reload_rules(struct engine *engine)
{
    engine->rules_file->is_asked_for = true;
    background_wake(engine, TASK_WATCH_RULES);
}
