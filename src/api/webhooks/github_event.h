/* Reads what a delivery of GitHub's webhook says about a ref. */
#pragma once

#include "base/buffer.h"
#include "base/job.h"
#include "base/status.h"

enum ref_change {
    REF_UNCHANGED, /* an event that says nothing of use, such as a ping */
    REF_ENDED,
    REF_REOPENED,
};

struct ref_event {
    enum ref_change change;
    char repository[GITHUB_ID_MAX_BYTES + 1];
    char ref[SCOPE_MAX_BYTES + 1];
};

/* `name` is that of X-GitHub-Event. The body is JSON, or a form with the JSON as its payload. */
MUST_CHECK enum status github_event_read(const char *name, struct bytes body,
                                         struct ref_event *event, struct error *error);
