#include "engine/admin/messages.h"

#include "base/text.h"

#include <inttypes.h>

enum {
    QUOTED_KEY_BYTES = 160,
    QUOTED_VERSION_BYTES = 12,
};

static void append_key(struct buffer *words, const char *before, const char *key)
{
    char cut[QUOTED_KEY_BYTES + 1];
    bool is_whole = text_copy(cut, sizeof cut, key);
    buffer_format(words, "%s\"%s%s\"", before, cut, is_whole ? "" : "...");
}

static void append_time(struct buffer *words, int64_t at)
{
    char time[TIME_TEXT_BYTES];
    time_format(at, time);
    buffer_format(words, " on %.10s at %.8s UTC", time, strchr(time, 'T') + 1);
}

/* A hash is shortened as Git shortens one, unless that would hide how it differs. */
static void append_version(struct buffer *words, const char *before, const char *version,
                           const char *other)
{
    bool is_hash = version[strspn(version, "0123456789abcdef")] == '\0';
    bool may_shorten = is_hash && strncmp(version, other, QUOTED_VERSION_BYTES) != 0;
    buffer_format(words, "%s version %.*s", before,
                  may_shorten ? QUOTED_VERSION_BYTES : VERSION_MAX_BYTES, version);
}

static const char *const states[] = {
    [KEY_RECORD_ENTRY] = " is saved",
    [KEY_RECORD_UPLOAD] = " is being saved",
    [KEY_RECORD_REMOVAL] = " was last seen",
};

static void append_versions(struct buffer *words, const struct key_record *record,
                            const char *asked)
{
    buffer_append_text(words, states[record->kind]);
    append_version(words, " under", record->version, asked);
    append_version(words, ", but the job asked for", asked, record->version);
}

static void append_scopes(struct buffer *words, const struct search *search,
                          const struct key_record *record)
{
    buffer_format(words, "%s on %s, but the job can read only ", states[record->kind],
                  record->scope);
    for (size_t index = 0; index < search->scope_count; index++)
        buffer_format(words, "%s%s",
                      index == 0                        ? ""
                      : index + 1 < search->scope_count ? ", "
                                                        : " and ",
                      search->scopes[index]);
}

static const struct removal_meaning {
    enum outcome outcome;
    const char *what;
    const char *why;
} removals[] = {
    [REMOVAL_EVICTED] = {OUTCOME_EVICTED, " was evicted", ", to stay within the Storage Budget"},
    [REMOVAL_OVER_REPOSITORY_BUDGET] = {OUTCOME_EVICTED, " was evicted",
                                        ", to stay within its repository's budget"},
    [REMOVAL_EXPIRED] = {OUTCOME_EXPIRED, " expired", ", having gone unused for too long"},
    [REMOVAL_RULE_UNUSED] = {OUTCOME_RETENTION, " was removed",
                             ", having gone unused for longer than a rule's unused-for"},
    [REMOVAL_RULE_SURPLUS] = {OUTCOME_RETENTION, " was removed",
                              ", because newer entries filled a rule's keep-newest"},
    [REMOVAL_REPLACED] = {OUTCOME_DELETED, " was replaced", ""},
    [REMOVAL_NO_SPACE] = {OUTCOME_EVICTED, " was evicted", ", because the volume was nearly full"},
    [REMOVAL_DELETED] = {OUTCOME_DELETED, " was deleted", ", through the management API"},
    [REMOVAL_DELETED_BY_JOB] = {OUTCOME_DELETED, " was deleted",
                                ", by a job that can write to its ref"},
    [REMOVAL_DANGLING] = {OUTCOME_DANGLING, " was removed",
                          ", because its bytes were gone from the store"},
    [REMOVAL_DAMAGED] = {OUTCOME_DAMAGED, " was removed",
                         ", because its bytes were damaged in the store"},
    [REMOVAL_UNSYNCED] = {OUTCOME_DANGLING, " was removed",
                          ", because the host went down before it was on disk"},
    [REMOVAL_ABANDONED] = {OUTCOME_ABANDONED, " had an upload that was dropped", ", unfinished"},
    [REMOVAL_DROPPED_TOO_LARGE] = {OUTCOME_DROPPED, " was not kept",
                                   ", because it did not fit in a budget"},
    [REMOVAL_DROPPED_NO_SPACE] = {OUTCOME_DROPPED, " was not kept",
                                  ", because the volume was full"},
    [REMOVAL_DROPPED_INCOMPLETE] = {OUTCOME_DROPPED, " was not kept",
                                    ", because some of it was not stored"},
    [REMOVAL_DROPPED_STORE_FAILED] = {OUTCOME_STORE_FAILED, " could not be saved",
                                      ", because the store did not take its bytes"},
};

/* A newer replica may have stored a reason that this one does not know. */
static struct removal_meaning meaning_of(enum removal_reason reason)
{
    if (reason < COUNT_OF(removals) && removals[reason].what)
        return removals[reason];
    return (struct removal_meaning){OUTCOME_DELETED, " was removed", ""};
}

enum outcome outcome_of_removal(enum removal_reason reason)
{
    return meaning_of(reason).outcome;
}

static void append_removal(struct buffer *words, const struct key_record *record)
{
    buffer_append_text(words, meaning_of(record->reason).what);
    append_time(words, record->at);
    buffer_append_text(words, meaning_of(record->reason).why);
}

static void append_upload(struct buffer *words, const struct key_record *record)
{
    buffer_format(words, " was still being uploaded: %" PRId64 " bytes had arrived", record->size);
    append_time(words, record->at);
}

static void finish(struct buffer *words, char summary[SUMMARY_BYTES])
{
    buffer_append_text(words, ".");
    text_copy(summary, SUMMARY_BYTES, buffer_text(words));
    buffer_free(words);
}

void summarize_clue(const struct search *search, const struct clue *clue,
                    char summary[SUMMARY_BYTES])
{
    const struct key_record *record = &clue->record;
    if (clue->outcome == OUTCOME_HIT) {
        summarize_hit(search, record->key, record->scope, summary);
        return;
    }
    struct buffer words = buffer_with_limit(SIZE_MAX);
    if (strcmp(record->key, search->keys[0]) == 0)
        buffer_append_text(&words, "This key");
    else
        append_key(&words, "The matching key ", record->key);

    if (clue->outcome == OUTCOME_OTHER_VERSION)
        append_versions(&words, record, search->version);
    else if (clue->outcome == OUTCOME_OTHER_SCOPE)
        append_scopes(&words, search, record);
    else if (clue->outcome == OUTCOME_UPLOADING)
        append_upload(&words, record);
    else
        append_removal(&words, record);

    if (clue->outcome == OUTCOME_OTHER_VERSION && !search_reads(search, record->scope)) {
        buffer_append_text(&words, ". Besides, it");
        append_scopes(&words, search, record);
    }
    bool has_obstacle =
        clue->outcome == OUTCOME_OTHER_VERSION || clue->outcome == OUTCOME_OTHER_SCOPE;
    if (has_obstacle && record->kind == KEY_RECORD_REMOVAL) {
        buffer_append_text(&words, ". There, it");
        append_removal(&words, record);
    }
    finish(&words, summary);
}

void summarize_absence(const struct search *search, const char *nearest, size_t shared_bytes,
                       char summary[SUMMARY_BYTES])
{
    struct buffer words = buffer_with_limit(SIZE_MAX);
    buffer_append_text(
        &words,
        search->key_count > 1
            ? "There is no record of a save under this key, or of one that its restore keys would match"
            : "There is no record of a save under this key");
    if (*nearest) {
        char shared[KEY_MAX_BYTES + 1];
        text_copy(shared, shared_bytes + 1, nearest);
        append_key(&words, ". The nearest is ", nearest);
        append_key(&words, ", which differs after ", shared);
    }
    finish(&words, summary);
}

void summarize_hit(const struct search *search, const char *key, const char *scope,
                   char summary[SUMMARY_BYTES])
{
    struct buffer words = buffer_with_limit(SIZE_MAX);
    if (strcmp(key, search->keys[0]) == 0)
        buffer_append_text(&words, "This key is saved");
    else
        append_key(&words, "The closest match is ", key);
    buffer_format(&words, " on %s", *scope ? scope : "every ref");
    finish(&words, summary);
}

void summarize_failure(enum outcome outcome, const struct error *failure,
                       char summary[SUMMARY_BYTES])
{
    const char *what = "The database failed";
    if (outcome == OUTCOME_STORE_FAILED)
        what = "An entry matched, but could not be checked in the store";
    else if (outcome == OUTCOME_BLOBS_GONE)
        what = "This action result is saved, but cannot be used";
    text_format(summary, SUMMARY_BYTES, "%s: %s", what, failure->message);
}
