/* The life of a request.
 *
 * libmicrohttpd takes a reply at two moments only: right after the headers, which closes the
 * connection, and after the whole body. So a refusal waits for the end of a small body, and keeps
 * the connection; it goes out at once ahead of a large one; and in mid-body, the rest is read and
 * dropped first. */
#include "http/exchange.h"

#include "base/limits.h"
#include "base/text.h"

#include <strings.h>

enum {
    REPLY_MAX_BYTES = 64 * MIB,
    /* A buffer that has grown past this is not kept for the connection's next request. */
    KEPT_BUFFER_MAX_BYTES = 8 * KIB,
    AWAITED_BODY_MAX_BYTES = 1 * MIB,
    /* Twice the largest piece that the toolkit sends. */
    DISCARDED_MAX_BYTES = 256 * MIB,
};

/* The headers that say where the body ends. */
struct framing {
    int count;
    const char *length;
    const char *encoding;
    bool expects_continue;
};

void exchange_open(struct exchange *exchange, const struct offering *offering,
                   struct MHD_Connection *connection)
{
    exchange->offering = offering;
    exchange->connection = connection;
    exchange->target = buffer_with_limit(HEADERS_MAX_BYTES);
    exchange->request.context = offering->context;
    exchange->request.is_tls = offering->is_tls;
    exchange->request.reply = buffer_with_limit(REPLY_MAX_BYTES);
}

void exchange_close(struct exchange *exchange)
{
    buffer_free(&exchange->target);
    buffer_free(&exchange->request.body);
    buffer_free(&exchange->request.reply);
}

void exchange_set_target(struct exchange *exchange, const char *target)
{
    buffer_clear(&exchange->target);
    buffer_append_text(&exchange->target, target);
}

static enum status with_code(struct exchange *exchange, enum http_code code, enum status status)
{
    exchange->course.failure_code = code;
    return status;
}

static enum MHD_Result note_framing(void *context, enum MHD_ValueKind kind, const char *name,
                                    size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    (void)value_size;
    struct framing *framing = context;
#define IS_NAMED(wanted) (name_size == strlen(wanted) && strcasecmp(name, wanted) == 0)
    if (IS_NAMED("Content-Length")) {
        framing->length = value;
        framing->count++;
    } else if (IS_NAMED("Transfer-Encoding")) {
        framing->encoding = value;
        framing->count++;
    } else if (IS_NAMED("Expect")) {
        framing->expects_continue = true;
    }
#undef IS_NAMED
    return MHD_YES;
}

/* A proxy might see a different end to an ambiguous body, and take the rest for a request. */
static enum status check_framing(struct exchange *exchange, const struct framing *framing)
{
    struct error *error = &exchange->error;
    int64_t *size = &exchange->request.declared_size;
    *size = framing->count > 0 ? -1 : 0;
    if (framing->count > 1)
        return fail(error, STATUS_INVALID,
                    "a request may have one Content-Length or one Transfer-Encoding, no more");
    if (framing->encoding && strcasecmp(framing->encoding, "chunked") != 0)
        return fail(error, STATUS_INVALID, "the only Transfer-Encoding understood is chunked");
    if (framing->length && !parse_count(framing->length, size))
        return fail(error, STATUS_INVALID, "Content-Length is not a count of bytes");
    return STATUS_OK;
}

static enum status check_head(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const struct route_match *match = &exchange->course.match;
    struct error *error = &exchange->error;
    const union MHD_ConnectionInfo *head =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);

    if (head->header_size > HEADERS_MAX_BYTES)
        return with_code(exchange, HTTP_HEADERS_TOO_LARGE,
                         fail(error, STATUS_TOO_LARGE,
                              "the URL and headers are over the limit of %d bytes",
                              HEADERS_MAX_BYTES));
    /* Decoding has already cut the text short there. */
    if (strstr(request->target, "%00"))
        return fail(error, STATUS_INVALID, "the URL holds a NUL character (%%00)");
    if (match->route)
        return STATUS_OK;
    return with_code(
        exchange, match->other_method ? HTTP_METHOD_NOT_ALLOWED : HTTP_NOT_FOUND,
        fail(error, STATUS_ABSENT, "there is no route for %s %s", request->method, request->path));
}

static enum status refuse_large_body(struct exchange *exchange)
{
    return with_code(exchange, HTTP_CONTENT_TOO_LARGE,
                     fail(&exchange->error, STATUS_TOO_LARGE,
                          "the request's body is over the limit of %zu bytes",
                          exchange->request.body.limit));
}

static enum status admit(struct exchange *exchange, const struct framing *framing)
{
    struct request *request = &exchange->request;
    const struct route_match *match = &exchange->course.match;

    enum status status = check_framing(exchange, framing);
    if (status == STATUS_OK)
        status = check_head(exchange);
    if (status == STATUS_OK && match->table->guard)
        status = match->table->guard(request, &exchange->error);
    if (status == STATUS_OK && match->route->open)
        status = match->route->open(request, &exchange->error);
    if (status == STATUS_OK && !exchange->course.write_body &&
        request->declared_size > (int64_t)request->body.limit)
        status = refuse_large_body(exchange);
    return status;
}

bool exchange_route(struct exchange *exchange, const char *method, const char *path)
{
    struct request *request = &exchange->request;
    struct course *course = &exchange->course;
    *course = (struct course){
        .started_us = monotonic_us(),
        .match = router_match(exchange->offering->tables, method, path),
    };
    request->method = method;
    request->target = buffer_text(&exchange->target);
    request->path = path;
    const struct route_match *match = &course->match;
    return match->route && match->table->is_brief && match->table->is_brief(request, match->route);
}

bool exchange_begin(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct course *course = &exchange->course;
    request->mount = arena_text(&request->arena, course->match.mount);
    request->parameter = arena_text(&request->arena, course->match.parameter);
    request->state = NULL;
    request->body.limit = API_BODY_MAX_BYTES;

    struct framing framing = {0};
    MHD_get_connection_values_n(exchange->connection, MHD_HEADER_KIND, note_framing, &framing);
    course->status = admit(exchange, &framing);
    if (course->status == STATUS_OK)
        return true;

    course->body_unread = framing.expects_continue || request->declared_size < 0 ||
                          request->declared_size > AWAITED_BODY_MAX_BYTES;
    return !course->body_unread || exchange_answer(exchange, true);
}

bool exchange_take_body(struct exchange *exchange, struct bytes piece)
{
    struct request *request = &exchange->request;
    struct course *course = &exchange->course;
    if (course->status != STATUS_OK) {
        course->discarded_bytes += (int64_t)piece.size;
        return course->discarded_bytes <= DISCARDED_MAX_BYTES;
    }

    if (course->write_body) {
        course->status = course->write_body(request, piece, &exchange->error);
    } else {
        buffer_append(&request->body, piece.data, piece.size);
        if (request->body.overflowed)
            course->status = refuse_large_body(exchange);
    }
    return true;
}

static void refuse(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct course *course = &exchange->course;
    struct refusal refusal = {course->status, course->failure_code, exchange->error.message};

    buffer_clear(&request->reply);
    if (refusal.code == HTTP_METHOD_NOT_ALLOWED)
        reply_header(request, "Allow", course->match.other_method);
    if (course->match.table) {
        course->match.table->refuse(request, &refusal);
    } else {
        buffer_append_text(&request->reply, refusal.message);
        reply_with(request, refusal.code ? refusal.code : HTTP_BAD_REQUEST, TEXT_TYPE);
    }
}

bool exchange_answer(struct exchange *exchange, bool then_close)
{
    struct request *request = &exchange->request;
    struct course *course = &exchange->course;
    if (course->status == STATUS_OK)
        course->status = course->match.route->handle(request, &exchange->error);
    if (course->status == STATUS_OK && request->reply.overflowed)
        course->status = fail(&exchange->error, STATUS_TOO_LARGE,
                              "the reply is over the limit of %d bytes", REPLY_MAX_BYTES);
    if (course->status != STATUS_OK)
        refuse(exchange);
    return reply_queue(exchange, then_close);
}

static enum log_level level_of(const struct course *course)
{
    switch (course->status) {
    case STATUS_OK:
        return course->match.table->quiet ? LOG_DEBUG : LOG_INFO;
    case STATUS_UNAVAILABLE:
        return LOG_ERROR;
    case STATUS_UNAUTHENTICATED:
    case STATUS_DENIED:
    case STATUS_NO_SPACE:
        return LOG_WARNING;
    default:
        return LOG_INFO;
    }
}

static void count_request(const struct exchange *exchange, int64_t duration_us)
{
    static const struct {
        enum status status;
        enum metric metric;
    } refusals[] = {
        {STATUS_INVALID, METRIC_REFUSED_INVALID},
        {STATUS_TOO_LARGE, METRIC_REFUSED_TOO_LARGE},
        {STATUS_UNAUTHENTICATED, METRIC_REFUSED_UNAUTHENTICATED},
        {STATUS_DENIED, METRIC_REFUSED_DENIED},
        {STATUS_NO_SPACE, METRIC_REFUSED_NO_SPACE},
        {STATUS_UNAVAILABLE, METRIC_REFUSED_UNAVAILABLE},
    };
    const struct course *course = &exchange->course;
    struct metrics *metrics = exchange->offering->metrics;

    if (course->match.route)
        histogram_observe(histogram_named(&metrics->request_durations, course->match.route->name),
                          &request_scale, duration_us);
    for (size_t index = 0; course->status != STATUS_OK && index < COUNT_OF(refusals); index++)
        if (refusals[index].status == course->status)
            metric_add(metrics, refusals[index].metric, 1);
}

static void log_request(const struct exchange *exchange, bool delivered, int64_t duration_us)
{
    const struct course *course = &exchange->course;
    const struct route *route = course->match.route;
    struct log_field fields[EXCHANGE_MAX_NOTES + 4];
    size_t count = 0;

    if (course->code)
        fields[count++] = LOG_NUMBER("status", course->code);
    for (size_t index = 0; index < course->note_count; index++)
        fields[count++] = exchange->notes[index];
    fields[count++] = LOG_NUMBER("duration_us", duration_us);
    if (!delivered)
        fields[count++] = LOG_TEXT("connection", "cut");
    if (course->status != STATUS_OK)
        fields[count++] = LOG_TEXT("error", exchange->error.message);
    log_fields(exchange->offering->log, level_of(course), route ? route->name : "request", fields,
               count);
}

static void recycle(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_BUFFER_MAX_BYTES)
        buffer_free(buffer);
    else
        buffer_clear(buffer);
}

bool exchange_end(struct exchange *exchange, bool delivered)
{
    struct course *course = &exchange->course;
    int64_t duration_us = monotonic_us() - course->started_us;
    count_request(exchange, duration_us);
    log_request(exchange, delivered, duration_us);
    for (struct deferred *step = course->deferred; step; step = step->earlier)
        step->clean_up(step->resource);
    arena_clear(&exchange->request.arena);
    recycle(&exchange->request.body);
    recycle(&exchange->request.reply);
    recycle(&exchange->target);
    return delivered && course->body_unread;
}
