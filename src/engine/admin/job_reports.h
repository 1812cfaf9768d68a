/* Counts each job's lookups and saves, for its report. No call of a request waits for the
 * database. */
#pragma once

#include "engine/admin/journal.h"

#define JOB_REPORTS_WRITE_MS INT64_C(200)

struct job_reports *job_reports_open(void);
void job_reports_close(struct job_reports *reports);

/* `hit_bytes` counts only for a hit. */
void job_reports_note_lookup(struct engine *engine, const struct answered_lookup *answered,
                             int64_t hit_bytes);
/* `key` may be NULL. */
void job_reports_note_save(struct engine *engine, const struct job *job, const char *version,
                           const char *key, int64_t size);

/* What cannot be written is kept for the next step. */
MUST_CHECK background_step job_reports_write;
