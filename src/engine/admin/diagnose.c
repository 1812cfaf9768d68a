/* The database has records of a lookup's keys: entries, uploads and removals, in any version and
 * scope. The reason for a miss is the record that came closest to being a hit.
 *
 * A record of the primary key is closer than one that only matches a prefix or a restore key. Then
 * one in the right version and scope is closer than one with an obstacle, which is a wrong version
 * or a scope that the job cannot read. Among equals, the latest is closest. Furthest is an upload
 * or a removal of the primary key that has an obstacle too: the obstacle is then the reason. */
#include "engine/admin/diagnose.h"

#include "base/text.h"
#include "base/tools.h"
#include "engine/admin/messages.h"

enum distance {
    DISTANCE_HIT,
    DISTANCE_UPLOADING,
    DISTANCE_REMOVED,
    DISTANCE_ONE_OBSTACLE,
    DISTANCE_TWO_OBSTACLES,
    DISTANCE_OTHER_KEY, /* added for all but the primary key */
    /* It would not have hit even if it were an entry. */
    DISTANCE_BESIDE_THE_POINT = 2 * DISTANCE_OTHER_KEY,
};

enum {
    LEAST_SHARED_BYTES = 4
};

struct weighing {
    const struct search *search;
    const struct past_miss *miss;
    struct diagnosis *diagnosis;
    char nearest[KEY_MAX_BYTES + 1];
    size_t shared_bytes;
};

/* Jobs commonly save what they have just missed, before the miss is examined. */
static bool came_after(const struct past_miss *miss, const struct key_record *record, int obstacles)
{
    if (!miss || record->kind == KEY_RECORD_REMOVAL)
        return false;
    bool is_own = memcmp(&record->job, &miss->job, sizeof miss->job) == 0;
    return record->started_at > miss->at || (is_own && obstacles == 0 && record->at >= miss->at);
}

static void judge(const struct weighing *weighing, bool has_other_version, int obstacles,
                  struct clue *clue)
{
    enum key_record_kind kind = clue->record.kind;
    if (obstacles > 0) {
        clue->outcome = has_other_version ? OUTCOME_OTHER_VERSION : OUTCOME_OTHER_SCOPE;
        clue->distance = obstacles == 1 ? DISTANCE_ONE_OBSTACLE : DISTANCE_TWO_OBSTACLES;
    } else if (kind == KEY_RECORD_REMOVAL || clue->record.reason) {
        clue->outcome = outcome_of_removal(clue->record.reason);
        clue->distance = DISTANCE_REMOVED;
    } else if (kind == KEY_RECORD_UPLOAD || weighing->miss) {
        /* An entry that a past lookup should have hit was finalized just too late for it. */
        clue->outcome = OUTCOME_UPLOADING;
        clue->distance = DISTANCE_UPLOADING;
    } else {
        clue->outcome = OUTCOME_HIT;
        clue->distance = DISTANCE_HIT;
    }
}

static bool is_same_record(const struct key_record *one, const struct key_record *other)
{
    return one->kind == other->kind && one->at == other->at && strcmp(one->key, other->key) == 0 &&
           strcmp(one->version, other->version) == 0 && strcmp(one->scope, other->scope) == 0;
}

static bool is_closer(const struct clue *one, const struct clue *other)
{
    if ((one->outcome == OUTCOME_HIT) != (other->outcome == OUTCOME_HIT))
        return one->outcome == OUTCOME_HIT;
    if (one->distance != other->distance)
        return one->distance < other->distance;
    return one->record.at > other->record.at;
}

static void keep_if_close(struct diagnosis *diagnosis, const struct clue *clue)
{
    struct clue *clues = diagnosis->clues;
    size_t place = 0;
    for (; place < diagnosis->clue_count && !is_closer(clue, &clues[place]); place++)
        if (is_same_record(&clues[place].record, &clue->record))
            return;
    if (place == CLUES_KEPT)
        return;
    diagnosis->clue_count += diagnosis->clue_count < CLUES_KEPT;
    memmove(&clues[place + 1], &clues[place], (diagnosis->clue_count - place - 1) * sizeof *clue);
    clues[place] = *clue;
}

/* Tools share no keys, and a build tool's key matches only exactly. */
static bool could_match(const struct search *search, const struct key_record *record)
{
    enum tool tool = tool_of_version(record->version);
    if (search->version && tool != tool_of_version(search->version))
        return false;
    return tool == TOOL_ACTIONS || strcmp(record->key, search->keys[0]) == 0;
}

static bool is_hidden(const struct weighing *weighing, const struct key_record *record)
{
    return weighing->miss && weighing->miss->is_told_to_job &&
           !search_reads(weighing->search, record->scope);
}

static void weigh(void *context, const struct key_record *record)
{
    const struct weighing *weighing = context;
    const struct search *search = weighing->search;
    if (!could_match(search, record))
        return;
    bool has_other_version = search->version && strcmp(record->version, search->version) != 0;
    int obstacles = has_other_version + !search_reads(search, record->scope);
    bool is_primary = strcmp(record->key, search->keys[0]) == 0;
    bool is_beside_the_point = obstacles > (record->kind == KEY_RECORD_ENTRY ? 1 + is_primary : 0);
    if (came_after(weighing->miss, record, obstacles) || (is_beside_the_point && !is_primary))
        return;

    struct clue clue = {.record = *record};
    if (is_hidden(weighing, record)) {
        if (record->kind != KEY_RECORD_ENTRY || !is_primary || has_other_version)
            return;
        text_copy(clue.record.scope, sizeof clue.record.scope, "another ref");
    }
    judge(weighing, has_other_version, obstacles, &clue);
    if (is_beside_the_point)
        clue.distance += DISTANCE_BESIDE_THE_POINT;
    else if (!is_primary)
        clue.distance += DISTANCE_OTHER_KEY;
    keep_if_close(weighing->diagnosis, &clue);
}

static void weigh_neighbour(void *context, const struct key_record *record)
{
    struct weighing *weighing = context;
    const char *key = weighing->search->keys[0];
    size_t shared = 0;
    while (key[shared] && key[shared] == record->key[shared])
        shared++;
    if (!is_hidden(weighing, record) && shared >= LEAST_SHARED_BYTES &&
        shared > weighing->shared_bytes && could_match(weighing->search, record)) {
        weighing->shared_bytes = shared;
        text_copy(weighing->nearest, sizeof weighing->nearest, record->key);
    }
}

enum status diagnose(struct catalog *catalog, const struct search *search,
                     const struct past_miss *miss, struct diagnosis *diagnosis, struct error *error)
{
    struct weighing weighing = {.search = search, .miss = miss, .diagnosis = diagnosis};
    struct key_history_search history = {search->repository, NULL, weigh, &weighing};
    diagnosis->clue_count = 0;
    diagnosis->removal = 0;
    for (size_t index = 0; index < search->key_count; index++) {
        history.key = search->keys[index];
        enum status status = catalog_visit_key_history(catalog, &history, error);
        if (status != STATUS_OK)
            return status;
    }

    const struct clue *closest = diagnosis->clues;
    if (diagnosis->clue_count > 0) {
        diagnosis->outcome = closest->outcome;
        diagnosis->removal = closest->outcome == outcome_of_removal(closest->record.reason)
                                 ? closest->record.reason
                                 : 0;
        summarize_clue(search, closest, diagnosis->summary);
        return STATUS_OK;
    }
    history.key = search->keys[0];
    history.visit = weigh_neighbour;
    enum status status = catalog_visit_neighbours(catalog, &history, error);
    diagnosis->outcome = OUTCOME_NEVER_SAVED;
    summarize_absence(search, weighing.nearest, weighing.shared_bytes, diagnosis->summary);
    return status;
}
