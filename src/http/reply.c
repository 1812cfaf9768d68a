/* Replies. A small one leaves with its headers in one send, and a large one a piece at a time. The
 * length is always declared, so a client can tell a cut body from a whole one. */
#include "http/exchange.h"

#include "base/checksum.h"

/* A source reads a whole chunk straight into a buffer of this size. */
#define PIECE_BYTES CHECKSUM_CHUNK_BYTES

struct streamed_body {
    struct exchange *exchange;
    body_reader *read;
    void *source;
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

static ssize_t fill_buffer(void *context, uint64_t position, char *data, size_t size)
{
    (void)position;
    const struct streamed_body *body = context;
    struct exchange *exchange = body->exchange;
    exchange->status = body->read(body->source, data, &size, &exchange->error);
    return exchange->status == STATUS_OK ? (ssize_t)size : MHD_CONTENT_READER_END_WITH_ERROR;
}

static enum status load_small_body(const struct streamed_body *body, size_t size,
                                   struct error *error)
{
    char *data = buffer_extend(&body->exchange->request.reply, size);
    enum status status = STATUS_OK;
    for (size_t done = 0, count; status == STATUS_OK && done < size; done += count) {
        count = size - done;
        status = body->read(body->source, data + done, &count, error);
    }
    return status;
}

enum status reply_with_stream(struct request *request, enum http_code code, int64_t size,
                              body_reader *read, void *source, struct error *error)
{
    struct exchange *exchange = exchange_of(request);
    struct streamed_body *body = arena_allocate(&request->arena, sizeof *body);
    *body = (struct streamed_body){exchange, read, source};
    reply_with(request, code, "application/octet-stream");

    bool is_head = strcmp(request->method, "HEAD") == 0;
    if (size <= PIECE_BYTES && !is_head)
        return load_small_body(body, size, error);
    exchange->response =
        MHD_create_response_from_callback(size, is_head ? 1 : PIECE_BYTES, fill_buffer, body, NULL);
    REQUIRE(exchange->response);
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
