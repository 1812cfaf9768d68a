/* One request and its reply. It runs on its connection's thread, and owns its resources: one
 * teardown runs after success, failure and disconnect alike. All text here lasts until then. */
#pragma once

#include "base/job.h"
#include "base/log.h"
#include "base/payload.h"
#include "http/arena.h"

enum http_code {
    HTTP_OK = 200,
    HTTP_CREATED = 201,
    HTTP_NO_CONTENT = 204,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_FOUND = 302,
    HTTP_NOT_MODIFIED = 304,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONFLICT = 409,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_HEADERS_TOO_LARGE = 431,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
};

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"

struct request {
    const struct route *route; /* that fits it */
    const char *method;
    const char *target;    /* as sent, with the query: it may hold a signature */
    const char *path;      /* decoded; a target with an escaped NUL never reaches a route */
    const char *mount;     /* what precedes the prefix of a table that is served anywhere */
    const char *parameter; /* the segment that the route's `*` matched */
    int64_t declared_size; /* of the body; -1 if it is chunked */
    bool is_tls;
    /* Set by whichever step accepts a token, key or signature. Others go first in a shortage. */
    bool is_authenticated;
    /* Unless 0, the same for all of one job's requests, so that it cannot take every connection. */
    uint64_t job_tag;

    void *context;         /* the server's */
    const struct job *job; /* set by a guard that has verified a job's token */
    bool is_read_only;     /* set by a guard that has accepted the read-only key */
    const char *within;    /* a word set of the repositories that this key may see; NULL for all */
    void *state;           /* set by a route's opener, for its handler */
    void *body_sink;       /* as given to request_stream_body */
    struct buffer body;
    struct buffer reply; /* the reply's body, which a handler appends to */
    struct arena arena;
};

/* Writes the IP address of the other end, or nothing if it does not fit. */
void request_peer(const struct request *request, char *address, size_t capacity);

/* NULL if absent. Header names ignore case. Query values are decoded, but may be any bytes. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);
/* Show every header, or every query parameter, in order. One without a value has an empty one. */
typedef void field_visitor(void *context, const char *name, const char *value);
void request_each_header(const struct request *request, field_visitor *visit, void *context);
void request_each_query(const struct request *request, field_visitor *visit, void *context);

/* Runs `clean_up` at the teardown, latest first. */
void request_defer(struct request *request, void (*clean_up)(void *resource), void *resource);
/* Adds a field to the request's log line, and copies its text. */
void request_note(struct request *request, struct log_field field);

/* For an opener: hands the body to `write` piece by piece, in place of gathering it. The first
 * failure becomes the reply, and the handler does not run. */
typedef enum status body_writer(struct request *request, struct bytes piece, struct error *error);
void request_stream_body(struct request *request, body_writer *write, void *sink);
/* For an opener: buffers up to this much of the body. Otherwise the limit is API_BODY_MAX_BYTES, or
 * nothing in a table with no guard. `expansion` is the most memory that a byte of the body takes
 * while the handler reads it, and is charged to the budget that all bodies share. */
void request_allow_body(struct request *request, size_t limit_bytes, size_t expansion);

/* Before request->reply grows past what any connection may hold: waits until the budget that all
 * bodies share has this much more for it. Only for a caller whose credential has been accepted. */
void request_allow_reply(struct request *request, size_t bytes);

/* Copies the value. A header goes out with a refusal too. */
void reply_header(struct request *request, const char *name, const char *value);
/* Answers with request->reply as the body. `content_type` may be NULL, and is not copied. */
void reply_with(struct request *request, enum http_code code, const char *content_type);

/* Reads the next 1 to `*size` bytes of a body, and says how many. */
typedef enum status body_reader(void *source, char *data, size_t *size, struct error *error);
/* Answers with `size` bytes from a source. A small body is read at once, so its failure is still a
 * refusal; that of a large one cuts the connection. A HEAD reads nothing. */
MUST_CHECK enum status reply_with_stream(struct request *request, enum http_code code, int64_t size,
                                         body_reader *read, void *source, struct error *error);
