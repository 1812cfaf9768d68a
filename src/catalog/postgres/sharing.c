/* Threads that each want one row queue up here. Whichever comes to the front runs the queries of
 * all who wait as one statement, and hands each its row. A thread never waits for others to arrive:
 * the queue forms only while earlier statements are running. */
#include "catalog/postgres/sharing.h"

#include "catalog/driver/sql.h"
#include "catalog/postgres/session.h"

enum {
    FINDINGS_PER_STATEMENT = 64,
    /* Fewer statements carry more findings each, but a single one could stall them all. */
    CONCURRENT_STATEMENTS = 2,
};

struct waiter {
    const struct finding *finding;
    struct error *error;
    int64_t asked_at; /* monotonic */
    enum status status;
};

/* Waiters whose findings have the same SQL. */
struct group {
    struct waiter *waiters[FINDINGS_PER_STATEMENT];
    size_t count;
    bool was_refused;
};

static enum status ask_together(struct session *base, void *context)
{
    struct postgres_session *session = (struct postgres_session *)base;
    struct group *group = context;
    struct query queries[FINDINGS_PER_STATEMENT];

    for (size_t index = 0; index < group->count; index++)
        queries[index] = group->waiters[index]->finding->query;
    postgres_start_together(session, queries, group->count);
    group->was_refused = session->connection.fault == FAULT_REFUSED;
    while (sql_next(base)) {
        size_t index = postgres_answered_query(session);

        if (index >= group->count)
            return sql_fail(base, STATUS_UNAVAILABLE, "postgres: a row answers no query");
        const struct finding *finding = group->waiters[index]->finding;
        finding->read_row(base, finding->context);
    }
    return STATUS_OK;
}

static void serve(struct driver *driver, struct group *group)
{
    struct error error;
    enum status status = driver->type->run(driver, WORK_READ, ask_together, group, &error);

    for (size_t index = 0; index < group->count; index++) {
        group->waiters[index]->status = status;
        if (status != STATUS_OK)
            *group->waiters[index]->error = error;
    }
}

/* If Postgres refuses the shared statement, each query runs alone, so only the bad one fails. */
static void serve_or_split(struct driver *driver, struct group *group)
{
    serve(driver, group);
    for (size_t index = 0; group->was_refused && group->count > 1 && index < group->count; index++)
        serve(driver, &(struct group){.waiters = {group->waiters[index]}, .count = 1});
}

/* Without this, a queue behind stalled statements would wait out one timeout after another. */
static bool has_timed_out(const struct driver *driver, struct waiter *waiter)
{
    int64_t timeout_ms = driver->runtime->settings->db_postgres_timeout_seconds * SECOND_MS;

    if (monotonic_ms() - waiter->asked_at < timeout_ms)
        return false;
    waiter->status = fail(waiter->error, STATUS_UNAVAILABLE,
                          "postgres: a query waited DB_POSTGRES_TIMEOUT_SECONDS for its turn");
    return true;
}

static void serve_all(void *driver, void *const *waiters, size_t count)
{
    bool is_served[FINDINGS_PER_STATEMENT] = {false};

    for (size_t first = 0; first < count; first++) {
        const char *sql = ((struct waiter *)waiters[first])->finding->query.sql;
        struct group group = {.count = 0};

        if (is_served[first])
            continue;
        for (size_t index = first; index < count; index++) {
            struct waiter *waiter = waiters[index];

            if (waiter->finding->query.sql != sql)
                continue;
            is_served[index] = true;
            if (!has_timed_out(driver, waiter))
                group.waiters[group.count++] = waiter;
        }
        if (group.count > 0)
            serve_or_split(driver, &group);
    }
}

struct batch *postgres_sharing_open(struct driver *driver)
{
    return batch_open(serve_all, driver, FINDINGS_PER_STATEMENT, CONCURRENT_STATEMENTS);
}

enum status postgres_share(struct batch *sharing, const struct finding *finding,
                           struct error *error)
{
    struct waiter waiter = {finding, error, monotonic_ms(), STATUS_OK};

    batch_submit(sharing, &waiter);
    return waiter.status;
}
