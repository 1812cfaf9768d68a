#include "catalog/job_reports.h"

#include "catalog/driver/sql.h"

static enum status add_rows(struct session *session, void *context)
{
    const struct job_report *added = context;
    const struct job_totals *totals = (const struct job_totals *)added->totals.data;
    const struct job_miss *miss = (const struct job_miss *)added->misses.data;

    for (size_t left = added->totals.size / sizeof *totals; left > 0; left--, totals++)
        sql_write(session,
                  "INSERT INTO cached_job_totals AS kept"
                  " (job, tool, hits, misses, saves, hit_bytes, saved_bytes)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (job, tool) DO UPDATE SET"
                  "  hits = kept.hits + $3, misses = kept.misses + $4, saves = kept.saves + $5,"
                  "  hit_bytes = kept.hit_bytes + $6, saved_bytes = kept.saved_bytes + $7",
                  BYTES(BYTES_OF(totals->tool.job)), TEXT(totals->tool.name), INTEGER(totals->hits),
                  INTEGER(totals->misses), INTEGER(totals->saves), INTEGER(totals->hit_bytes),
                  INTEGER(totals->saved_bytes));
    for (size_t left = added->misses.size / sizeof *miss; left > 0; left--, miss++)
        sql_write(
            session,
            "INSERT INTO cached_job_misses (job, tool, asked_at, outcome, key, summary, removal)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7)",
            BYTES(BYTES_OF(miss->tool.job)), TEXT(miss->tool.name), INTEGER(miss->asked_at),
            INTEGER(miss->outcome), BYTES(bytes_of_text(miss->key)), TEXT(miss->summary),
            INTEGER(miss->removal));
    return STATUS_OK;
}

enum status catalog_add_job_reports(struct catalog *catalog, const struct job_report *added,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, add_rows, (void *)added, error);
}

struct reading {
    struct job_id job;
    struct job_report *report;
};

static void read_totals(struct session *session, const struct reading *reading)
{
    sql_run(session,
            "SELECT tool, hits, misses, saves, hit_bytes, saved_bytes FROM cached_job_totals"
            " WHERE job = $1 ORDER BY tool",
            BYTES(BYTES_OF(reading->job)));
    for (struct job_totals totals = {.tool.job = reading->job}; sql_next(session);) {
        sql_text(session, 0, totals.tool.name, sizeof totals.tool.name);
        totals.hits = sql_integer(session, 1);
        totals.misses = sql_integer(session, 2);
        totals.saves = sql_integer(session, 3);
        totals.hit_bytes = sql_integer(session, 4);
        totals.saved_bytes = sql_integer(session, 5);
        buffer_append(&reading->report->totals, &totals, sizeof totals);
    }
}

static void read_misses(struct session *session, const struct job_tool *tool, struct buffer *misses)
{
    sql_run(session,
            "SELECT asked_at, outcome, key, summary, removal FROM cached_job_misses"
            " WHERE job = $1 AND tool = $2 ORDER BY asked_at, number LIMIT $3",
            BYTES(BYTES_OF(tool->job)), TEXT(tool->name), INTEGER(JOB_MISSES_LISTED));
    for (struct job_miss miss = {.tool = *tool}; sql_next(session);) {
        uint64_t outcome = (uint64_t)sql_integer(session, 1);
        miss.asked_at = sql_integer(session, 0);
        miss.outcome = outcome < OUTCOME_COUNT ? (enum outcome)outcome : OUTCOME_UNEXAMINED;
        sql_text(session, 2, miss.key, sizeof miss.key);
        sql_text(session, 3, miss.summary, sizeof miss.summary);
        miss.removal = sql_integer(session, 4);
        buffer_append(misses, &miss, sizeof miss);
    }
}

static enum status read_report(struct session *session, void *context)
{
    const struct reading *reading = context;
    struct job_report *report = reading->report;
    buffer_clear(&report->totals);
    buffer_clear(&report->misses);

    read_totals(session, reading);
    const struct job_totals *totals = (const struct job_totals *)report->totals.data;
    for (size_t index = 0; index < report->totals.size / sizeof *totals; index++)
        read_misses(session, &totals[index].tool, &report->misses);
    return STATUS_OK;
}

enum status catalog_read_job_report(struct catalog *catalog, struct job_id job,
                                    struct job_report *report, struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_report, &(struct reading){job, report}, error);
}
