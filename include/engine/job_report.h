/* What a job may ask and say about itself. */
#pragma once

#include "catalog/job_reports.h"
#include "engine/engine.h"

/* Waits a moment first if other replicas may have some of it to write. Free the report whatever
 * the result. */
MUST_CHECK enum status engine_job_report(struct engine *engine, const struct job *job,
                                         struct job_report *report, struct error *error);
void job_report_free(struct job_report *report);

/* Shows "owner/name" in listings of a repository whose name is not known. A job can say anything,
 * so the label is marked as unverified, and no rule or filter takes it for the name. */
void engine_label_repository(struct engine *engine, const struct job *job, const char *label);
