#include "http/exchange.h"

#include <netdb.h>

struct field_walk {
    field_visitor *visit;
    void *context;
};

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_GET_ARGUMENT_KIND,
                                       name);
}

void request_peer(const struct request *request, char *address, size_t capacity)
{
    const union MHD_ConnectionInfo *peer = MHD_get_connection_info(
        exchange_of(request)->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    if (getnameinfo(peer->client_addr, sizeof(struct sockaddr_in6), address, capacity, NULL, 0,
                    NI_NUMERICHOST) != 0)
        address[0] = '\0';
}

static enum MHD_Result show_field(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    const struct field_walk *walk = context;
    walk->visit(walk->context, name, value ? value : "");
    return MHD_YES;
}

void request_each_header(const struct request *request, field_visitor *visit, void *context)
{
    struct field_walk walk = {visit, context};
    MHD_get_connection_values(exchange_of(request)->connection, MHD_HEADER_KIND, show_field, &walk);
}

void request_each_query(const struct request *request, field_visitor *visit, void *context)
{
    struct field_walk walk = {visit, context};
    MHD_get_connection_values(exchange_of(request)->connection, MHD_GET_ARGUMENT_KIND, show_field,
                              &walk);
}

void request_defer(struct request *request, void (*clean_up)(void *resource), void *resource)
{
    struct exchange *exchange = exchange_of(request);
    struct deferred *deferred = arena_allocate(&request->arena, sizeof *deferred);
    *deferred = (struct deferred){exchange->deferred, clean_up, resource};
    exchange->deferred = deferred;
}

void request_note(struct request *request, struct log_field field)
{
    /* Enough to tell keys apart; a refused one may be as long as the whole body. */
    const size_t longest_text = 2048;
    struct exchange *exchange = exchange_of(request);
    REQUIRE(exchange->note_count < EXCHANGE_MAX_NOTES);
    if (field.text)
        field.text = arena_text(&request->arena,
                                (struct bytes){field.text, strnlen(field.text, longest_text)});
    exchange->notes[exchange->note_count++] = field;
}

void request_stream_body(struct request *request, body_writer *write, void *sink)
{
    request->body_sink = sink;
    exchange_of(request)->write_body = write;
}

void request_allow_body(struct request *request, size_t limit_bytes, size_t expansion)
{
    REQUIRE(expansion > 0);
    exchange_of(request)->body_expansion = expansion;
    request->body.limit = limit_bytes;
}

void request_allow_reply(struct request *request, size_t bytes)
{
    struct exchange *exchange = exchange_of(request);
    exchange->budget_bytes += body_budget_take(exchange->budget, bytes, true);
}
