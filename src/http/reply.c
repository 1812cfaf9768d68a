/* Replies. A small one leaves with its headers in one send. Files go by sendfile, and are copied
 * only under TLS or where they are small. The length is always declared, so a client can tell a cut
 * body from a whole one. */
#include "http/exchange.h"

#include "base/files.h"
#include "base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    /* Up to here, a copy costs less than a second send. */
    SMALL_BODY_MAX_BYTES = 16 * KIB,
    /* Few system calls, and still within the processor's cache. */
    COPY_BYTES = 256 * KIB,
    /* From here on, a copy costs much more than a new connection. */
    LARGE_BODY_MIN_BYTES = 8 * MIB,
};

struct span_body {
    struct exchange *exchange;
    span_reader *read;
    void *source;
    struct span unsent; /* of the current span */
    int64_t size;
};

void reply_header(struct request *request, const char *name, const char *value)
{
    struct exchange *exchange = exchange_of(request);
    struct header *header = arena_allocate(&request->arena, sizeof *header);
    *header =
        (struct header){exchange->headers, name, arena_text(&request->arena, bytes_of_text(value))};
    exchange->headers = header;
}

void reply_with(struct request *request, enum http_code code, const char *content_type)
{
    struct exchange *exchange = exchange_of(request);
    exchange->code = code;
    exchange->content_type = content_type;
}

static struct MHD_Response *response_of_bytes(struct bytes body)
{
    return MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
}

/* Takes up to `*size` bytes off the front of the span, and says how many. */
static enum status copy_from_span(struct span *span, char *data, size_t *size, struct error *error)
{
    size_t wanted = (int64_t)*size < span->length ? *size : (size_t)span->length;
    ssize_t count = pread(span->descriptor, data, wanted, span->offset);
    if (count < 0)
        return fail_with_errno(error, "read", "the payload");
    if (count == 0)
        return fail(error, STATUS_UNAVAILABLE, "a file of the payload ends early");
    span->offset += count;
    span->length -= count;
    *size = (size_t)count;
    return STATUS_OK;
}

static ssize_t fill_buffer(void *context, uint64_t position, char *data, size_t size)
{
    (void)position;
    struct span_body *body = context;
    struct error *error = &body->exchange->error;

    enum status status = STATUS_OK;
    if (body->unsent.length == 0)
        status = body->read(body->source, &body->unsent, error);
    if (status == STATUS_OK)
        status = copy_from_span(&body->unsent, data, &size, error);
    body->exchange->status = status;
    return status == STATUS_OK ? (ssize_t)size : MHD_CONTENT_READER_END_WITH_ERROR;
}

static enum status send_span(int socket, struct span span, struct error *error)
{
    for (off_t end = span.offset + span.length; span.offset < end;) {
        ssize_t count = sendfile(socket, span.descriptor, &span.offset, end - span.offset);
        if (count == 0)
            return fail(error, STATUS_UNAVAILABLE, "a file of the payload ends early");
        if (count < 0 && (errno == EPIPE || errno == ECONNRESET))
            return fail(error, STATUS_CONFLICT, "the client left");
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return fail_with_errno(error, "send", "the payload");
        /* The server shuts a socket that stands still, which ends this wait. */
        if (span.offset < end)
            poll(&(struct pollfd){socket, POLLOUT, 0}, 1, -1);
    }
    return STATUS_OK;
}

/* libmicrohttpd can sendfile one file only, so this sends the whole body itself. The library then
 * takes the body to have ended early, and closes the connection, as the reply has announced. */
// NOLINTNEXTLINE(readability-non-const-parameter): the library's signature
static ssize_t send_spans(void *context, uint64_t position, char *data, size_t size)
{
    (void)position, (void)data, (void)size;
    struct span_body *body = context;
    struct error *error = &body->exchange->error;
    int socket =
        MHD_get_connection_info(body->exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
            ->connect_fd;

    /* Full segments only, which doubles the speed. The close sends the rest. */
    setsockopt(socket, IPPROTO_TCP, TCP_CORK, &(int){true}, sizeof(int));
    enum status status = send_span(socket, body->unsent, error);
    for (int64_t sent = body->unsent.length; status == STATUS_OK && sent < body->size;
         sent += body->unsent.length) {
        status = body->read(body->source, &body->unsent, error);
        if (status == STATUS_OK)
            status = send_span(socket, body->unsent, error);
    }
    /* A client that leaves is no failure of ours: BuildKit drops a response at each seek. */
    if (status != STATUS_CONFLICT)
        body->exchange->status = status;
    return status == STATUS_OK ? MHD_CONTENT_READER_END_OF_STREAM
                               : MHD_CONTENT_READER_END_WITH_ERROR;
}

static enum status load_small_body(struct request *request, struct span span, struct error *error)
{
    enum status status = STATUS_OK;
    char *end = buffer_extend(&request->reply, span.length) + span.length;
    while (status == STATUS_OK && span.length > 0)
        status = copy_from_span(&span, end - span.length, &(size_t){span.length}, error);
    return status;
}

/* NULL if there is no descriptor to spare: the response closes the one that it is given. */
static struct MHD_Response *response_of_span(struct span span)
{
    int descriptor = fcntl(span.descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return NULL;
    return MHD_create_response_from_fd_at_offset64(span.length, descriptor, span.offset);
}

enum status reply_with_spans(struct request *request, enum http_code code, int64_t size,
                             span_reader *read, void *source, struct error *error)
{
    struct exchange *exchange = exchange_of(request);
    struct span_body *body = arena_allocate(&request->arena, sizeof *body);
    *body = (struct span_body){.exchange = exchange, .read = read, .source = source, .size = size};
    reply_with(request, code, "application/octet-stream");

    if (size > 0 && strcmp(request->method, "HEAD") != 0) {
        enum status status = read(source, &body->unsent, error);
        if (status != STATUS_OK)
            return status;
    }
    bool is_one_span = body->unsent.length == size;
    if (is_one_span && size <= SMALL_BODY_MAX_BYTES)
        return load_small_body(request, body->unsent, error);

    struct MHD_Response *response = NULL;
    if (is_one_span && !request->is_tls) {
        response = response_of_span(body->unsent);
    } else if (body->unsent.length > 0 && size >= LARGE_BODY_MIN_BYTES && !request->is_tls) {
        response = MHD_create_response_from_callback(size, 1, send_spans, body, NULL);
        reply_header(request, "Connection", "close");
    }
    if (!response)
        response = MHD_create_response_from_callback(size, size < COPY_BYTES ? size : COPY_BYTES,
                                                     fill_buffer, body, NULL);
    REQUIRE(response);
    exchange->response = response;
    return STATUS_OK;
}

bool reply_queue(struct exchange *exchange, bool then_close)
{
    struct MHD_Response *response = exchange->response;
    if (!response)
        response = response_of_bytes(buffer_bytes(&exchange->request.reply));
    REQUIRE(response && exchange->code);

    /* A value with a line break in it is refused here, and so left out. */
    for (const struct header *header = exchange->headers; header; header = header->next)
        MHD_add_response_header(response, header->name, header->value);
    if (exchange->content_type)
        MHD_add_response_header(response, "Content-Type", exchange->content_type);
    if (then_close)
        MHD_add_response_header(response, "Connection", "close");

    bool queued = MHD_queue_response(exchange->connection, exchange->code, response) == MHD_YES;
    MHD_destroy_response(response);
    return queued;
}
