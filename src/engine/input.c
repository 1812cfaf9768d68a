#include "engine/input.h"

#include "base/text.h"
#include "base/tools.h"

static enum status text_check(const char *what, const char *text, size_t limit, struct error *error)
{
    struct bytes bytes = bytes_of_text(text ? text : "");
    if (bytes.size == 0)
        return fail(error, STATUS_INVALID, "the %s is missing or empty", what);
    if (bytes.size > limit)
        return fail(error, STATUS_INVALID, "the %s is %zu bytes long, and the limit is %zu", what,
                    bytes.size, limit);
    if (!text_is_valid(bytes))
        return fail(error, STATUS_INVALID, "the %s is not valid UTF-8", what);
    return STATUS_OK;
}

enum status key_check(const char *key, struct error *error)
{
    return text_check("key", key, KEY_MAX_BYTES, error);
}

enum status version_check(const char *version, struct error *error)
{
    if (version && is_tool_version(version))
        return fail(error, STATUS_INVALID,
                    "versions that start with \"" TOOL_VERSION_PREFIX "\" are for build tools");
    return text_check("version", version, VERSION_MAX_BYTES, error);
}

const char *header_as_note(const char *header, char note[NOTE_MAX_BYTES])
{
    text_copy(note, NOTE_MAX_BYTES, header && text_is_valid(bytes_of_text(header)) ? header : "");
    return note;
}

enum status job_write_scope(const struct job *job, const char **scope, struct error *error)
{
    if (job->scope_count == 0 || !job->scopes[0].writable)
        return fail(error, STATUS_DENIED, "token has no writable scopes");
    *scope = job->scopes[0].name;
    return STATUS_OK;
}

/* A token does not mark the default branch. But every job may read it, so a job with one scope is
 * on it, unless an operator has made the token for a pull request. */
bool job_is_on_default_branch(const struct job *job)
{
    return job->scope_count == 1 && !text_after(job->scopes[0].name, "refs/pull/");
}

bool save_is_on_other_ref(const struct job *job, const struct entry_history *history)
{
    return history ? history->is_on_other_ref : !job_is_on_default_branch(job);
}

enum status job_read_scopes(const struct job *job, const char *scopes[JOB_MAX_SCOPES],
                            size_t *count, struct error *error)
{
    *count = 0;
    for (size_t index = 0; index < job->scope_count; index++)
        if (job->scopes[index].readable)
            scopes[(*count)++] = job->scopes[index].name;
    return *count > 0 ? STATUS_OK : fail(error, STATUS_DENIED, "token has no readable scopes");
}
