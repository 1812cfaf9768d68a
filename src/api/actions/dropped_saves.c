#include "api/actions/dropped_saves.h"

#include "api/routes.h"

/* An export has a step for every MiB, and each could wait half a minute for a database or a store
 * that is down. So after a wait in vain, no step is tried for this many times as long. */
enum {
    PAUSE_FACTOR = 4
};

enum status save_step_begin(struct save_step *step, struct error *error)
{
    const struct api_context *context = step->request->context;
    step->started_ms = monotonic_ms();
    if (step->is_droppable && step->started_ms < context->drop_saves_until)
        return fail(error, STATUS_CONFLICT, "an earlier save has just waited in vain");
    return STATUS_OK;
}

static bool is_our_failure(const struct save_step *step, enum status status)
{
    switch (status) {
    case STATUS_ABSENT:
    case STATUS_TOO_LARGE:
    case STATUS_CONFLICT:
    case STATUS_NO_SPACE:
    case STATUS_UNAVAILABLE:
        return true;
    case STATUS_INVALID:
        return step->needs_blocks;
    default:
        return false;
    }
}

enum status save_step_end(struct save_step *step, enum status status, const struct error *error)
{
    struct api_context *context = step->request->context;
    if (!step->is_droppable || !is_our_failure(step, status))
        return status;

    step->was_dropped = true;
    request_note(step->request, LOG_TEXT("dropped", error->message));
    /* The rest only follow from one of these, or from an Upload that was swept or taken over. */
    if (status == STATUS_TOO_LARGE || status == STATUS_NO_SPACE || status == STATUS_UNAVAILABLE)
        log_event(context->services.runtime->log, LOG_WARNING, "cannot keep a save by BuildKit",
                  LOG_TEXT("error", error->message));
    if (status == STATUS_UNAVAILABLE && step->started_ms > 0) {
        int64_t now = monotonic_ms();
        context->drop_saves_until = now + PAUSE_FACTOR * (now - step->started_ms);
    }
    return STATUS_OK;
}
