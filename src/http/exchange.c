/* Takes a request from its headers to its teardown: checks it, runs its route, and logs it.
 *
 * libmicrohttpd accepts a reply at two moments only: right after the headers, which closes the
 * connection, and after the whole body. A refusal that the headers decide is sent at once, so that
 * a refused client cannot hold a connection by trickling its body. After a failure in the middle of
 * a body, the rest is read and dropped before the refusal is sent. */
#include "http/exchange.h"

#include "base/limits.h"
#include "base/metrics.h"
#include "base/text.h"

#include <stdlib.h>
#include <strings.h>

enum {
    REPLY_MAX_BYTES = 64 * MIB,
    /* A body of this size, as nearly all are, is part of what any connection costs. */
    UNCOUNTED_BODY_BYTES = 4 * KIB,
    /* In JSON each "{}," becomes an object of over 200 bytes. */
    JSON_EXPANSION = 80,
    /* Twice the largest piece that the toolkit sends. */
    DISCARDED_MAX_BYTES = 256 * MIB,
};

/* The headers that say where the body ends. */
struct framing {
    int count;
    const char *length;
    const char *encoding;
};

struct exchange *exchange_create(const struct server_plan *plan, struct body_budget *budget,
                                 struct MHD_Connection *connection, const char *target)
{
    struct exchange *exchange = allocate(sizeof *exchange);
    struct request *request = &exchange->request;
    exchange->plan = plan;
    exchange->budget = budget;
    exchange->connection = connection;
    request->target = arena_text(&request->arena, bytes_of_text(target));
    request->context = plan->context;
    request->is_tls = plan->tls != NULL;
    request->reply = buffer_with_limit(REPLY_MAX_BYTES);
    return exchange;
}

static enum status with_code(struct exchange *exchange, enum http_code code, enum status status)
{
    exchange->failure_code = code;
    return status;
}

static enum MHD_Result note_framing(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    struct framing *framing = context;
    if (strcasecmp(name, "Content-Length") == 0) {
        framing->length = value;
        framing->count++;
    } else if (strcasecmp(name, "Transfer-Encoding") == 0) {
        framing->encoding = value;
        framing->count++;
    }
    return MHD_YES;
}

/* A proxy might see a different end to an ambiguous body, and take the rest for a request. */
static enum status check_framing(struct exchange *exchange)
{
    struct framing framing = {0};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, note_framing, &framing);
    struct error *error = &exchange->error;
    int64_t *size = &exchange->request.declared_size;
    *size = framing.count > 0 ? -1 : 0;
    if (framing.count > 1)
        return fail(error, STATUS_INVALID,
                    "a request may have one Content-Length or one Transfer-Encoding, no more");
    if (framing.encoding && strcasecmp(framing.encoding, "chunked") != 0)
        return fail(error, STATUS_INVALID, "the only Transfer-Encoding understood is chunked");
    if (framing.length && !parse_count(framing.length, size))
        return fail(error, STATUS_INVALID, "Content-Length is not a count of bytes");
    return STATUS_OK;
}

/* Sets the Allow header to the methods that the path takes. False if it takes none. */
static bool reply_allowed_methods(struct exchange *exchange)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"};
    char text[64];
    struct buffer allowed = buffer_over(text, sizeof text);
    for (size_t index = 0; index < COUNT_OF(methods); index++)
        if (router_match(exchange->plan->tables, methods[index], exchange->request.path).route)
            buffer_format(&allowed, "%s%s", allowed.size > 0 ? ", " : "", methods[index]);
    if (allowed.size > 0)
        reply_header(&exchange->request, "Allow", text);
    return allowed.size > 0;
}

static enum status check_head(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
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
    if (exchange->match.route)
        return STATUS_OK;
    return with_code(
        exchange, reply_allowed_methods(exchange) ? HTTP_METHOD_NOT_ALLOWED : HTTP_NOT_FOUND,
        fail(error, STATUS_ABSENT, "there is no route for %s %s", request->method, request->path));
}

static enum status refuse_large_body(struct exchange *exchange)
{
    return with_code(exchange, HTTP_CONTENT_TOO_LARGE,
                     fail(&exchange->error, STATUS_TOO_LARGE,
                          "the request's body is over the limit of %zu bytes",
                          exchange->request.body.limit));
}

static enum status admit(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const struct route_match *match = &exchange->match;

    enum status status = check_framing(exchange);
    if (status == STATUS_OK)
        status = check_head(exchange);
    if (status == STATUS_OK && match->table->guard) {
        request_allow_body(request, API_BODY_MAX_BYTES, JSON_EXPANSION);
        status = match->table->guard(request, &exchange->error);
    }
    if (status == STATUS_OK && match->route->open)
        status = match->route->open(request, &exchange->error);
    if (status == STATUS_OK && !exchange->write_body &&
        request->declared_size > (int64_t)request->body.limit)
        status = refuse_large_body(exchange);
    return status;
}

bool exchange_begin(struct exchange *exchange, const char *method, const char *path)
{
    struct request *request = &exchange->request;
    exchange->started_us = monotonic_us();
    exchange->match = router_match(exchange->plan->tables, method, path);
    request->method = method;
    request->path = path;
    request->route = exchange->match.route;
    request->mount = arena_text(&request->arena, exchange->match.mount);
    request->parameter = arena_text(&request->arena, exchange->match.parameter);

    exchange->status = admit(exchange);
    if (exchange->status == STATUS_OK)
        return true;
    exchange->body_unread = request->declared_size != 0;
    return !exchange->body_unread || exchange_answer(exchange, true);
}

static enum status buffer_piece(struct exchange *exchange, struct bytes piece)
{
    struct request *request = &exchange->request;
    if (piece.size > request->body.limit - request->body.size)
        return refuse_large_body(exchange);
    if (exchange->budget_bytes == 0 && request->body.size + piece.size > UNCOUNTED_BODY_BYTES) {
        size_t size =
            request->declared_size < 0 ? request->body.limit : (size_t)request->declared_size;
        exchange->budget_bytes = body_budget_take(exchange->budget, size * exchange->body_expansion,
                                                  request->is_authenticated);
        if (exchange->budget_bytes == 0)
            return fail(&exchange->error, STATUS_UNAVAILABLE,
                        "too many large requests are arriving at once: try again");
    }
    buffer_append(&request->body, piece.data, piece.size);
    return STATUS_OK;
}

bool exchange_take_body(struct exchange *exchange, struct bytes piece)
{
    struct request *request = &exchange->request;
    if (exchange->status != STATUS_OK) {
        exchange->discarded_bytes += (int64_t)piece.size;
        return exchange->discarded_bytes <= DISCARDED_MAX_BYTES;
    }

    exchange->status = exchange->write_body ? exchange->write_body(request, piece, &exchange->error)
                                            : buffer_piece(exchange, piece);
    return true;
}

static void refuse(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct refusal refusal = {exchange->status, exchange->failure_code, exchange->error.message};

    buffer_clear(&request->reply);
    if (exchange->match.table) {
        exchange->match.table->refuse(request, &refusal);
    } else {
        buffer_append_text(&request->reply, refusal.message);
        reply_with(request, refusal.code ? refusal.code : HTTP_BAD_REQUEST, TEXT_TYPE);
    }
}

bool exchange_answer(struct exchange *exchange, bool then_close)
{
    struct request *request = &exchange->request;
    const struct route_table *table = exchange->match.table;
    if (exchange->status == STATUS_OK && table->guards_again && request->declared_size != 0)
        exchange->status = table->guard(request, &exchange->error);
    if (exchange->status == STATUS_OK)
        exchange->status = exchange->match.route->handle(request, &exchange->error);
    if (exchange->status == STATUS_OK && request->reply.overflowed)
        exchange->status = fail(&exchange->error, STATUS_TOO_LARGE,
                                "the reply is over the limit of %d bytes", REPLY_MAX_BYTES);
    if (exchange->status != STATUS_OK)
        refuse(exchange);
    return reply_queue(exchange, then_close);
}

static enum log_level level_of(const struct exchange *exchange)
{
    switch (exchange->status) {
    case STATUS_OK:
        return exchange->match.table->quiet ? LOG_DEBUG : LOG_INFO;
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
    struct metrics *metrics = exchange->plan->runtime->metrics;

    if (exchange->match.route)
        histogram_observe(histogram_named(&metrics->request_durations, exchange->match.route->name),
                          &request_scale, duration_us);
    for (size_t index = 0; exchange->status != STATUS_OK && index < COUNT_OF(refusals); index++)
        if (refusals[index].status == exchange->status)
            metric_add(metrics, refusals[index].metric, 1);
}

static void log_request(const struct exchange *exchange, bool delivered, int64_t duration_us)
{
    const struct route *route = exchange->match.route;
    struct log_field fields[EXCHANGE_MAX_NOTES + 4];
    size_t count = 0;

    if (exchange->code)
        fields[count++] = LOG_NUMBER("status", exchange->code);
    for (size_t index = 0; index < exchange->note_count; index++)
        fields[count++] = exchange->notes[index];
    fields[count++] = LOG_NUMBER("duration_us", duration_us);
    if (!delivered)
        fields[count++] = LOG_TEXT("connection", "cut");
    if (exchange->status != STATUS_OK)
        fields[count++] = LOG_TEXT("error", exchange->error.message);
    log_fields(exchange->plan->runtime->log, level_of(exchange), route ? route->name : "request",
               fields, count);
}

void exchange_report(struct exchange *exchange, bool delivered)
{
    /* A request whose headers never ended has not begun. */
    if (exchange->request.method) {
        int64_t duration_us = monotonic_us() - exchange->started_us;
        count_request(exchange, duration_us);
        log_request(exchange, delivered, duration_us);
    }
}

void exchange_free(struct exchange *exchange)
{
    for (struct deferred *step = exchange->deferred; step; step = step->earlier)
        step->clean_up(step->resource);
    arena_clear(&exchange->request.arena);
    buffer_free(&exchange->request.body);
    buffer_free(&exchange->request.reply);
    if (exchange->budget_bytes > 0)
        body_budget_give_back(exchange->budget, exchange->budget_bytes);
    free(exchange);
}
