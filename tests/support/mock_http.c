#include "support/mock_http.h"

#include "base/memory.h"
#include "base/text.h"

#include <netinet/in.h>
#include <stdlib.h>

static enum MHD_Result answer(const struct mock_http *server, const struct mock_request *request)
{
    struct buffer body = buffer_with_limit(SIZE_MAX);
    unsigned status = server->respond(server->context, request, &body);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, body.data, MHD_RESPMEM_MUST_FREE);
    MHD_add_response_header(response, "X-Method", request->method);
    MHD_add_response_header(response, "Location", "/elsewhere");
    enum MHD_Result result = MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *piece,
                              size_t *piece_size, void **state)
{
    (void)version;
    struct mock_request *request = *state;
    if (!request) {
        *state = request = allocate(sizeof *request);
        *request = (struct mock_request){connection, method, path, buffer_with_limit(SIZE_MAX)};
        return MHD_YES;
    }
    if (*piece_size == 0)
        return answer(server, request);
    buffer_append(&request->body, piece, *piece_size);
    *piece_size = 0;
    return MHD_YES;
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason)
{
    (void)context, (void)connection, (void)reason;
    struct mock_request *request = *state;
    if (request) {
        buffer_free(&request->body);
        free(request);
    }
}

void mock_http_start(struct mock_http *server, mock_responder *respond, void *context)
{
    *server = (struct mock_http){.respond = respond, .context = context};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    server->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                                      handle, server, MHD_OPTION_SOCK_ADDR, &address,
                                      MHD_OPTION_NOTIFY_COMPLETED, forget, NULL, MHD_OPTION_END);
    REQUIRE(server->daemon);
    text_format(server->url, sizeof server->url, "http://127.0.0.1:%d",
                MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
}

void mock_http_stop(struct mock_http *server)
{
    MHD_stop_daemon(server->daemon);
}
