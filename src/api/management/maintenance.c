/* The management API's Storage Locations, and its way to run the background tasks. */
#include "api/management/management.h"
#include "base/text.h"
#include "engine/explain.h"
#include "engine/management.h"
#include "engine/verify.h"

/* Entries go first, so that the tasks after them free their bytes. */
static const enum background_task cleanup_tasks[] = {
    TASK_EXPIRE,       TASK_APPLY_RETENTION, TASK_EVICT, TASK_SWEEP_UPLOADS,
    TASK_SWEEP_LEASES, TASK_DROP_PARTS,      TASK_REAP,  TASK_SWEEP_ORPHANS,
};

/* The id in the path is all that these calls take. */
static enum status location_in_path(struct request *request, struct location_id *id,
                                    struct error *error)
{
    enum status status = parameters_read(request, NULL, 0, error);
    if (status == STATUS_OK && !hex_decode(request->parameter, id, sizeof *id))
        return fail(error, STATUS_ABSENT, "there is no such Storage Location");
    return status;
}

static enum status get_location(struct request *request, struct error *error)
{
    struct location_id id;
    struct location_history history;
    enum status status = location_in_path(request, &id, error);
    if (status == STATUS_OK)
        status = engine_find_location(services_of(request)->engine, id, &history, error);
    if (status != STATUS_OK)
        return status;

    /* A payload that came whole was never in need of a Merge. */
    bool came_whole = history.merged_at == 0 && history.location.object != UNMERGED;
    int64_t merged_at = came_whole ? history.location.created_at : history.merged_at;
    // clang-format off
    return reply_with_json(request, json_pack("{s:s, s:s, s:I, s:I, s:o, s:o, s:o, s:o}",
        "id", request->parameter,
        "folderName", request->parameter,
        "partCount", (json_int_t)history.part_count,
        "sizeBytes", (json_int_t)history.location.size,
        "mergeStartedAt", json_unless_zero(history.merge_started_at),
        "mergedAt", json_unless_zero(merged_at),
        "partsDeletedAt", json_unless_zero(history.parts_deleted_at),
        "lastDownloadedAt", json_unless_zero(history.accessed_at)));
    // clang-format on
}

static enum status delete_location(struct request *request, struct error *error)
{
    struct location_id id;
    enum status status = location_in_path(request, &id, error);
    if (status == STATUS_OK)
        status = engine_delete_location(services_of(request)->engine, id, error);
    if (status != STATUS_OK && status != STATUS_ABSENT)
        return status;
    return reply_with_json(request, json_pack("{s:b}", "deleted", status == STATUS_OK));
}

/* Removing an entry frees nothing by itself: its location is reaped later. */
static bool frees_bytes(enum background_task task)
{
    return task == TASK_SWEEP_UPLOADS || task == TASK_DROP_PARTS || task == TASK_REAP ||
           task == TASK_SWEEP_ORPHANS;
}

static enum status run_tasks(struct request *request, const enum background_task *tasks,
                             size_t count, struct error *error)
{
    json_t *reports = json_array();
    json_int_t freed_bytes = 0;
    for (size_t index = 0; index < count; index++) {
        const char *name = background_task_name(tasks[index]);
        struct progress done = {0};
        enum status status =
            engine_run_now(services_of(request)->engine, tasks[index], &done, error);
        if (status != STATUS_OK) {
            json_decref(reports);
            return fail(error, status, "the task %s failed: %s", name, error->message);
        }
        freed_bytes += frees_bytes(tasks[index]) ? done.bytes : 0;
        json_array_append_new(reports,
                              json_pack("{s:s, s:I, s:I}", "name", name, "items",
                                        (json_int_t)done.items, "bytes", (json_int_t)done.bytes));
    }
    struct totals totals;
    enum status status = engine_read_totals(services_of(request)->engine, &totals, error);
    if (status != STATUS_OK) {
        json_decref(reports);
        return status;
    }
    return reply_with_json(request,
                           json_pack("{s:I, s:I, s:o}", "freedBytes", freed_bytes, "heldBytes",
                                     (json_int_t)totals.held_bytes, "jobs", reports));
}

static enum status clean_up(struct request *request, struct error *error)
{
    const char *names[TASK_COUNT + 1] = {NULL};
    for (enum background_task task = 0; task < TASK_COUNT; task++)
        names[task] = background_task_name(task);
    int choice = -1;
    const struct parameter task = {"job", .choice = &choice, .choices = names};

    enum status status = parameters_read(request, &task, 1, error);
    if (status != STATUS_OK)
        return status;
    if (choice >= 0)
        return run_tasks(request, &(enum background_task){choice}, 1, error);
    return run_tasks(request, cleanup_tasks, COUNT_OF(cleanup_tasks), error);
}

static enum status verify(struct request *request, struct error *error)
{
    struct engine *engine = services_of(request)->engine;
    struct verification done = {0};
    struct totals totals;
    const struct parameter parameters[] = {{"entry", .number = &done.cursor.location},
                                           {"offset", .number = &done.cursor.position}};

    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status == STATUS_OK)
        status = engine_read_totals(engine, &totals, error);
    if (status == STATUS_OK)
        status = engine_verify(engine, &done, error);
    if (status != STATUS_OK)
        return status;

    json_t *next = done.is_done ? json_null()
                                : json_pack("{s:I, s:I}", "entry", (json_int_t)done.cursor.location,
                                            "offset", (json_int_t)done.cursor.position);
    // clang-format off
    return reply_with_json(request, json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:s?, s:I, s:I, s:o}",
        "entries", (json_int_t)done.entries,
        "bytes", (json_int_t)done.bytes,
        "gainedBytes", (json_int_t)done.gained_bytes,
        "damaged", (json_int_t)done.damaged,
        "missing", (json_int_t)done.missing,
        "unreadable", (json_int_t)done.unreadable,
        "problem", done.unreadable > 0 ? done.problem.message : NULL,
        "totalEntries", (json_int_t)totals.entries,
        "totalBytes", (json_int_t)totals.bytes,
        "next", next));
    // clang-format on
}

static const struct route routes[] = {
    {"GET", "/storage-locations/*", "get location", get_location, NULL},
    {"DELETE", "/storage-locations/*", "delete location", delete_location, NULL},
    {"POST", "/cleanup", "cleanup", clean_up, NULL},
    {"POST", "/verify", "verify", verify, NULL},
};

const struct route_table maintenance_routes = {MANAGEMENT_TABLE(routes)};
