#include "api/actions/admission.h"

#include "api/guards.h"
#include "api/routes.h"

struct admission {
    enum status status;
    const char *reason; /* unless it is admitted */
};

enum status guard_cache_call(struct request *request, struct error *error)
{
    enum status status = guard_job(request, error);
    if (status != STATUS_OK && status != STATUS_DENIED && status != STATUS_UNAVAILABLE)
        return status;

    struct admission *admission = arena_allocate(&request->arena, sizeof *admission);
    admission->status = status;
    if (status != STATUS_OK) {
        request->job = NULL;
        admission->reason = arena_text(&request->arena, bytes_of_text(error->message));
        log_event(services_of(request)->runtime->log, LOG_WARNING, "a job was not admitted",
                  LOG_TEXT("error", admission->reason));
    }
    request->state = admission;
    return STATUS_OK;
}

enum status admitted_job(const struct request *request, const struct job **job, struct error *error)
{
    const struct admission *admission = request->state;
    *job = request->job;
    if (admission->status != STATUS_OK)
        return fail(error, admission->status, "%s", admission->reason);
    return STATUS_OK;
}
