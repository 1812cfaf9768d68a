#include "catalog/postgres/sharing.h"

#include "catalog/driver/sql.h"
#include "catalog/postgres/session.h"

enum {
    FINDINGS_PER_STATEMENT = 64,
    /* The fewer, the more each carries; but one that stalls should not hold up every finding. */
    CONCURRENT_STATEMENTS = 2,
};

struct asker {
    const struct finding *finding;
    struct error *error;
    int64_t asked_at; /* monotonic */
    enum status status;
};

/* Askers whose findings have one statement. */
struct party {
    struct asker *askers[FINDINGS_PER_STATEMENT];
    size_t count;
    bool was_refused;
};

static enum status ask_together(struct session *base, void *context)
{
    struct postgres_session *session = (struct postgres_session *)base;
    struct party *party = context;
    struct query queries[FINDINGS_PER_STATEMENT];

    for (size_t index = 0; index < party->count; index++)
        queries[index] = party->askers[index]->finding->query;
    postgres_start_together(session, queries, party->count);
    party->was_refused = session->connection.fault == FAULT_REFUSED;
    while (sql_next(base)) {
        size_t index = postgres_answered_query(session);

        if (index >= party->count)
            return sql_fail(base, STATUS_UNAVAILABLE, "postgres: a row answers no query");
        const struct finding *finding = party->askers[index]->finding;
        finding->read_row(base, finding->context);
    }
    return STATUS_OK;
}

static void serve(struct driver *driver, struct party *party)
{
    struct error error;
    enum status status = driver->type->run(driver, WORK_READ, ask_together, party, &error);

    for (size_t index = 0; index < party->count; index++) {
        party->askers[index]->status = status;
        if (status != STATUS_OK)
            *party->askers[index]->error = error;
    }
}

/* After a refusal each asks alone, so that none fails for another's sake. */
static void serve_fairly(struct driver *driver, struct party *party)
{
    serve(driver, party);
    for (size_t index = 0; party->was_refused && party->count > 1 && index < party->count; index++)
        serve(driver, &(struct party){.askers = {party->askers[index]}, .count = 1});
}

/* While statements stall, a queue would else wait out one timeout after another. */
static bool gives_up(const struct driver *driver, struct asker *asker)
{
    int64_t timeout_ms = driver->runtime->settings->db_postgres_timeout_seconds * SECOND_MS;

    if (monotonic_ms() - asker->asked_at < timeout_ms)
        return false;
    asker->status = fail(asker->error, STATUS_UNAVAILABLE,
                         "postgres: a query waited DB_POSTGRES_TIMEOUT_SECONDS for its turn");
    return true;
}

static void serve_all(void *driver, void *const *askers, size_t count)
{
    bool is_served[FINDINGS_PER_STATEMENT] = {false};

    for (size_t first = 0; first < count; first++) {
        const char *sql = ((struct asker *)askers[first])->finding->query.sql;
        struct party party = {.count = 0};

        if (is_served[first])
            continue;
        for (size_t index = first; index < count; index++) {
            struct asker *asker = askers[index];

            if (asker->finding->query.sql != sql)
                continue;
            is_served[index] = true;
            if (!gives_up(driver, asker))
                party.askers[party.count++] = asker;
        }
        if (party.count > 0)
            serve_fairly(driver, &party);
    }
}

struct batch *postgres_sharing_open(struct driver *driver)
{
    return batch_open(serve_all, driver, FINDINGS_PER_STATEMENT, CONCURRENT_STATEMENTS);
}

enum status postgres_share(struct batch *sharing, const struct finding *finding,
                           struct error *error)
{
    struct asker asker = {finding, error, monotonic_ms(), STATUS_OK};

    batch_submit(sharing, &asker);
    return asker.status;
}
