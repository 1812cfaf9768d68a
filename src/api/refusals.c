/* Clients act on these replies, so:
 *
 * 1. On the cache protocols, 409 and the words "already exists" mean a duplicate and nothing else.
 *    BuildKit would try the next index number without end.
 * 2. What a retry cannot cure is a 4xx, and never 429. A full store is one of these.
 * 3. On v1, a refused size is 400: the toolkit warns of that, and takes any other 4xx for a race
 *    with another job. */
#include "api/refusals.h"

#include "base/text.h"

#include <ctype.h>

struct verdict {
    enum http_code code;
    const char *name;
};

struct verdicts {
    struct verdict v1, twirp, azure, management;
};

static const struct verdicts verdicts_by_status[] = {
    [STATUS_ABSENT] = {{HTTP_NOT_FOUND, "NotFoundException"},
                       {HTTP_NOT_FOUND, "not_found"},
                       {HTTP_NOT_FOUND, "BlobNotFound"},
                       {HTTP_NOT_FOUND, "NOT_FOUND"}},
    /* Its entry is gone by the time that a client hears of it. */
    [STATUS_DAMAGED] = {{HTTP_NOT_FOUND, "NotFoundException"},
                        {HTTP_NOT_FOUND, "not_found"},
                        {HTTP_NOT_FOUND, "BlobNotFound"},
                        {HTTP_NOT_FOUND, "NOT_FOUND"}},
    [STATUS_EXISTS] = {{HTTP_CONFLICT, "ArtifactCacheItemAlreadyExistsException"},
                       {HTTP_CONFLICT, "already_exists"},
                       {HTTP_CONFLICT, "BlobAlreadyExists"},
                       {HTTP_CONFLICT, "CONFLICT"}},
    [STATUS_INVALID] = {{HTTP_BAD_REQUEST, "InvalidArgumentException"},
                        {HTTP_BAD_REQUEST, "invalid_argument"},
                        {HTTP_BAD_REQUEST, "InvalidInput"},
                        {HTTP_BAD_REQUEST, "BAD_REQUEST"}},
    [STATUS_TOO_LARGE] = {{HTTP_BAD_REQUEST, "LimitExceededException"},
                          {HTTP_BAD_REQUEST, "invalid_argument"},
                          {HTTP_CONTENT_TOO_LARGE, "RequestBodyTooLarge"},
                          {HTTP_BAD_REQUEST, "BAD_REQUEST"}},
    [STATUS_UNAUTHENTICATED] = {{HTTP_UNAUTHORIZED, "UnauthenticatedException"},
                                {HTTP_UNAUTHORIZED, "unauthenticated"},
                                {HTTP_FORBIDDEN, "AuthenticationFailed"},
                                {HTTP_UNAUTHORIZED, "UNAUTHORIZED"}},
    [STATUS_DENIED] = {{HTTP_FORBIDDEN, "AccessDeniedException"},
                       {HTTP_FORBIDDEN, "permission_denied"},
                       {HTTP_FORBIDDEN, "AuthenticationFailed"},
                       {HTTP_FORBIDDEN, "UNAUTHORIZED"}},
    [STATUS_CONFLICT] = {{HTTP_BAD_REQUEST, "InvalidOperationException"},
                         {HTTP_PRECONDITION_FAILED, "failed_precondition"},
                         {HTTP_BAD_REQUEST, "InvalidOperation"},
                         {HTTP_CONFLICT, "CONFLICT"}},
    [STATUS_NO_SPACE] = {{HTTP_BAD_REQUEST, "NoSpaceException"},
                         {HTTP_PRECONDITION_FAILED, "failed_precondition"},
                         {HTTP_CONTENT_TOO_LARGE, "NoSpace"},
                         {HTTP_UNAVAILABLE, "INTERNAL_SERVER_ERROR"}},
    [STATUS_UNAVAILABLE] = {{HTTP_UNAVAILABLE, "UnavailableException"},
                            {HTTP_UNAVAILABLE, "unavailable"},
                            {HTTP_UNAVAILABLE, "ServerBusy"},
                            {HTTP_UNAVAILABLE, "INTERNAL_SERVER_ERROR"}},
};

static const struct verdicts *verdicts_of(const struct refusal *refusal)
{
    REQUIRE(refusal->status != STATUS_OK && refusal->status < COUNT_OF(verdicts_by_status));
    return &verdicts_by_status[refusal->status];
}

static enum http_code code_of(const struct refusal *refusal, struct verdict verdict)
{
    return refusal->code ? refusal->code : verdict.code;
}

/* A message may quote a key, and clients search messages for these phrases. */
static const char *harmless_message(struct request *request, const struct refusal *refusal)
{
    static const char *const phrases[] = {"already exists", "insufficient usage"};
    char *message = arena_text(&request->arena, bytes_of_text(refusal->message));
    for (size_t index = 0; index < COUNT_OF(phrases); index++)
        for (char *found = strcasestr(message, phrases[index]); found;
             found = strcasestr(found, phrases[index]))
            found[strcspn(found, " ")] = '_';
    return message;
}

/* A message may quote the path, and XML has no way to write most control characters. */
static const char *printable_message(struct request *request, const struct refusal *refusal)
{
    char *message = arena_text(&request->arena, bytes_of_text(refusal->message));
    for (char *next = message; *next; next++)
        if (iscntrl((uint8_t)*next))
            *next = '?';
    return message;
}

void refuse_in_v1_form(struct request *request, const struct refusal *refusal)
{
    struct verdict verdict = verdicts_of(refusal)->v1;
    buffer_append_text(&request->reply, "{\"message\":");
    buffer_append_json_string(&request->reply, refusal->status == STATUS_EXISTS
                                                   ? "Cache already exists."
                                                   : harmless_message(request, refusal));
    buffer_format(&request->reply, ",\"typeKey\":\"%s\",\"errorCode\":0}", verdict.name);
    reply_with(request, code_of(refusal, verdict), JSON_TYPE);
}

void refuse_in_twirp_form(struct request *request, const struct refusal *refusal)
{
    bool has_no_route = refusal->code == HTTP_NOT_FOUND || refusal->code == HTTP_METHOD_NOT_ALLOWED;
    struct verdict verdict = verdicts_of(refusal)->twirp;
    buffer_format(&request->reply,
                  "{\"code\":\"%s\",\"msg\":", has_no_route ? "bad_route" : verdict.name);
    buffer_append_json_string(&request->reply,
                              refusal->status == STATUS_EXISTS
                                  ? "an entry with this key, version and scope already exists"
                                  : harmless_message(request, refusal));
    buffer_append_text(&request->reply, "}");
    reply_with(request, has_no_route ? HTTP_NOT_FOUND : code_of(refusal, verdict), JSON_TYPE);
}

void refuse_in_azure_form(struct request *request, const struct refusal *refusal)
{
    struct verdict verdict = verdicts_of(refusal)->azure;
    if (refusal->code == HTTP_RANGE_NOT_SATISFIABLE)
        verdict.name = "InvalidRange";
    if (refusal->code == HTTP_PRECONDITION_FAILED)
        verdict.name = "ConditionNotMet";
    buffer_format(&request->reply,
                  "<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>%s</Code><Message>",
                  verdict.name);
    buffer_append_xml_escaped(&request->reply, printable_message(request, refusal));
    buffer_append_text(&request->reply, "</Message></Error>");
    reply_header(request, "x-ms-error-code", verdict.name);
    reply_with(request, code_of(refusal, verdict), "application/xml");
}

void refuse_in_management_form(struct request *request, const struct refusal *refusal)
{
    struct verdict verdict = verdicts_of(refusal)->management;
    enum http_code code = code_of(refusal, verdict);
    buffer_format(&request->reply, "{\"code\":\"%s\",\"status\":%d,\"message\":", verdict.name,
                  code);
    buffer_append_json_string(&request->reply, refusal->message);
    buffer_append_text(&request->reply, "}");
    reply_with(request, code, JSON_TYPE);
}
