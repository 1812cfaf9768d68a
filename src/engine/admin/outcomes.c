#include "engine/diagnosis.h"

static const struct {
    const char *name;
    enum metric metric;
    const char *advice;
} outcomes[OUTCOME_COUNT] = {
    [OUTCOME_HIT] = {"hit", METRIC_HITS, ""},
    [OUTCOME_NEVER_SAVED] =
        {"never_saved", METRIC_MISSED_NEVER_SAVED,
         "This is usual for a new key. If it repeats, see that the job that should save it "
         "succeeds and may write, and that the key does not change with every run."},
    [OUTCOME_OTHER_VERSION] =
        {"other_version", METRIC_MISSED_OTHER_VERSION,
         "A client derives the version from the paths, the compression and sometimes the "
         "operating system. Give both jobs the same paths, and zstd in both or in neither."},
    [OUTCOME_OTHER_SCOPE] =
        {"other_scope", METRIC_MISSED_OTHER_SCOPE,
         "A job reads its own ref, the base of its pull request and the default branch. "
         "To share an entry, save it on the default branch."},
    [OUTCOME_UPLOADING] =
        {"uploading", METRIC_MISSED_UPLOADING,
         "Make the job wait for the one that saves. If that job is gone, another can save the key "
         "2 minutes after the last byte."},
    [OUTCOME_ABANDONED] = {"abandoned", METRIC_MISSED_ABANDONED,
                           "The job that saved was cancelled, or could not reach the upload URL. "
                           "See its log, and run `actions-cached check` on its runner."},
    [OUTCOME_DROPPED] = {"dropped", METRIC_MISSED_DROPPED,
                         "Raise the budget or free space on the volume; the server's log has the "
                         "details. BuildKit is not told, and builds the step again."},
    [OUTCOME_EVICTED] = {"evicted", METRIC_MISSED_EVICTED,
                         "Raise CACHE_MAX_SIZE_BYTES or free space on the volume. "
                         "`actions-cached list --sort largest` shows what takes the room."},
    [OUTCOME_EXPIRED] = {"expired", METRIC_MISSED_EXPIRED,
                         "Raise CACHE_CLEANUP_OLDER_THAN_DAYS to keep unused entries for longer."},
    [OUTCOME_RETENTION] =
        {"retention", METRIC_MISSED_RETENTION,
         "To keep such entries, change the rule under `retention` in RULES_FILE."},
    [OUTCOME_DELETED] = {"deleted", METRIC_MISSED_DELETED,
                         "The next job that misses it can save it again."},
    [OUTCOME_DANGLING] =
        {"dangling", METRIC_MISSED_DANGLING,
         "The key can be saved again. If this repeats, look for something else that deletes from "
         "the store, such as a bucket's lifecycle rule."},
    [OUTCOME_DAMAGED] =
        {"damaged", METRIC_MISSED_DAMAGED,
         "The key can be saved again. Run `actions-cached verify` to find other damage, and look "
         "for a failing disk or for something else that writes to the store."},
    /* Only Bazel misses so, and build tools' misses are not counted by reason. */
    [OUTCOME_BLOBS_GONE] = {"blobs_gone", METRIC_MISSED_UNEXAMINED,
                            "Bazel runs the action again and saves its outputs. If this repeats, "
                            "the budget is too small for one build."},
    [OUTCOME_STORE_FAILED] =
        {"store_failed", METRIC_MISSED_STORE_FAILED,
         "Nothing was deleted, so the entry hits again once the store answers."},
    [OUTCOME_DATABASE_FAILED] = {"database_failed", METRIC_MISSED_DATABASE_FAILED,
                                 "Lookups miss for as long as the database does not answer."},
    [OUTCOME_UNEXAMINED] = {"unexamined", METRIC_MISSED_UNEXAMINED, ""},
};

const char *outcome_name(enum outcome outcome)
{
    return outcomes[outcome].name;
}

const char *outcome_advice(enum outcome outcome, enum removal_reason removal)
{
    if (outcome == OUTCOME_EVICTED && removal == REMOVAL_OVER_REPOSITORY_BUDGET)
        return "Raise this repository's budget, which is set in RULES_FILE or else by "
               "CACHE_REPOSITORY_MAX_SIZE_BYTES. `actions-cached list --repository NAME --sort largest` "
               "shows what takes the room.";
    if (outcome == OUTCOME_STORE_FAILED && removal == REMOVAL_DROPPED_STORE_FAILED)
        return "See that the server may write to the store; `actions-cached status` and its log have "
               "the error. The next job that misses the key can then save it.";
    return outcomes[outcome].advice;
}

enum metric outcome_metric(enum outcome outcome)
{
    return outcomes[outcome].metric;
}
