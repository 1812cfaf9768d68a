#include "base/clock.h"
#include "base/http_client.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "support/fixture.h"
#include "support/mock_http.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct peers {
    struct mock_http server;
    struct http_client *client;
    struct http_reply reply;
    struct error error;
};

/* A path is the status to answer with. The reply is the request's length and body. */
static unsigned echo(void *context, const struct mock_request *request, struct buffer *reply)
{
    (void)context;
    const char *length =
        MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, "Content-Length");
    buffer_format(reply, "%s:", length ? length : "none");
    buffer_append(reply, request->body.data, request->body.size);
    return (unsigned)strtoul(request->path + 1, NULL, 10);
}

static int peers_setup(void **state)
{
    struct peers *peers = *state = allocate(sizeof *peers);
    mock_http_start(&peers->server, echo, NULL);
    peers->client = http_client_open(1);
    return 0;
}

static int peers_teardown(void **state)
{
    struct peers *peers = *state;
    http_reply_free(&peers->reply);
    http_client_close(peers->client);
    mock_http_stop(&peers->server);
    free(peers);
    return 0;
}

static enum status exchange_with(struct peers *peers, const char *method, int status,
                                 struct http_exchange exchange)
{
    char url[128];
    text_format(url, sizeof url, "%s/%d?signature=secret", peers->server.url, status);
    exchange.method = method;
    exchange.url = url;
    http_reply_free(&peers->reply);
    return http_client_send(peers->client, &exchange, &peers->reply, &peers->error);
}

static void one_handle_serves_every_method_and_follows_no_redirect(void **state)
{
    static const struct {
        const char *method;
        int status;
        const char *body, *echoed;
    } cases[] = {
        {"PUT", 201, "bytes", "5:bytes"}, {"HEAD", 200, "", ""},       {"GET", 302, "", "none:"},
        {"POST", 503, "", "0:"},          {"DELETE", 404, "x", "1:x"}, {"DELETE", 200, "", "none:"},
    };
    struct peers *peers = *state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct http_exchange exchange = {.body = bytes_of_text(cases[index].body)};
        assert_ok(exchange_with(peers, cases[index].method, cases[index].status, exchange),
                  &peers->error);
        assert_int_equal(peers->reply.status, cases[index].status);
        assert_string_equal(buffer_text(&peers->reply.body), cases[index].echoed);
        assert_string_equal(http_reply_header(&peers->reply, "x-METHOD"), cases[index].method);
        assert_null(http_reply_header(&peers->reply, "X-Meth"));
    }
}

static int64_t read_letters(void *context, int64_t position, void *data, size_t capacity)
{
    (void)context;
    for (size_t index = 0; index < capacity; index++)
        ((char *)data)[index] = (char)('a' + (position + (int64_t)index) % 26);
    return position < 2 * MIB ? (int64_t)capacity : -1;
}

static bool gather(void *buffer, struct bytes piece)
{
    buffer_append(buffer, piece.data, piece.size);
    return !((struct buffer *)buffer)->overflowed;
}

static void bodies_stream_both_ways_but_an_error_reply_is_kept(void **state)
{
    struct peers *peers = *state;
    struct buffer gathered = buffer_with_limit(2 * MIB);
    struct http_exchange exchange = {.read_body = read_letters,
                                     .body_size = 1300000,
                                     .write_body = gather,
                                     .context = &gathered};
    assert_ok(exchange_with(peers, "PUT", 200, exchange), &peers->error);
    assert_int_equal(gathered.size, strlen("1300000:") + 1300000);
    assert_string_equal(gathered.data + gathered.size - 3, "xyz");

    buffer_free(&gathered);
    exchange.body_size = 3;
    assert_ok(exchange_with(peers, "PUT", 403, exchange), &peers->error);
    assert_string_equal(peers->reply.body.data, "3:abc");
    assert_int_equal(gathered.size, 0);

    exchange.body_size = 4 * MIB;
    assert_status(exchange_with(peers, "PUT", 200, exchange), STATUS_UNAVAILABLE, &peers->error);
}

static void a_failure_names_the_host_and_not_the_query(void **state)
{
    struct peers *peers = *state;
    struct http_exchange exchange = {.reply_limit_bytes = 4};
    assert_status(exchange_with(peers, "GET", 200, exchange), STATUS_UNAVAILABLE, &peers->error);
    assert_string_equal(peers->error.message, "GET to 127.0.0.1: the reply is too large");
}

#define PEERS_TEST(test) cmocka_unit_test_setup_teardown(test, peers_setup, peers_teardown)

/* Sends half of a reply, and then nothing until the client has gone. */
static void *fall_silent(void *listener)
{
    static const char half[] = "HTTP/1.1 200 OK\r\nContent-Length: 32\r\n\r\n0123456789abcdef";
    int connection = accept(*(int *)listener, NULL, NULL);
    char request[KIB];
    if (read(connection, request, sizeof request) > 0 && write(connection, half, strlen(half)) > 0)
        while (read(connection, request, sizeof request) > 0)
            continue;
    close(connection);
    return NULL;
}

static void a_stall_counts_from_the_last_byte_and_not_from_an_average(void **state)
{
    struct peers *peers = *state;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(listener, 1), 0);
    pthread_t peer;
    assert_int_equal(pthread_create(&peer, NULL, fall_silent, &listener), 0);

    char url[64];
    text_format(url, sizeof url, "http://127.0.0.1:%d/", ntohs(address.sin_port));
    struct http_exchange exchange = {
        .method = "GET", .url = url, .stall_seconds = 1, .timeout_ms = 6 * SECOND_MS};
    assert_status(http_client_send(peers->client, &exchange, &peers->reply, &peers->error),
                  STATUS_UNAVAILABLE, &peers->error);
    pthread_join(peer, NULL);
    close(listener);
    assert_contains(peers->error.message, "fell silent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PEERS_TEST(one_handle_serves_every_method_and_follows_no_redirect),
        PEERS_TEST(a_stall_counts_from_the_last_byte_and_not_from_an_average),
        PEERS_TEST(bodies_stream_both_ways_but_an_error_reply_is_kept),
        PEERS_TEST(a_failure_names_the_host_and_not_the_query),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
