/* The HTTP layer over real sockets, with routes that fail on request and a clock that steps. */
#include "api/refusals.h"
#include "base/limits.h"
#include "base/text.h"
#include "http/server.h"
#include "support/fixture.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FILE_BYTES = 8 * MIB,
    PATIENCE_MS = 60 * SECOND_MS,
    CONNECTION_LIMIT = 3,
};

struct bench {
    struct fixture *fixture;
    struct server *server;
    char *contents;
    atomic_int begun, torn_down;
    atomic_bool is_stalled;

    /* How GET /stream reads the contents. */
    _Atomic int64_t read_bytes, fails_at;
};

struct reading {
    const struct bench *bench;
    int64_t position, size;
};

static void count_teardown(void *bench)
{
    ((struct bench *)bench)->torn_down++;
}

static enum status guard(struct request *request, struct error *error)
{
    struct bench *bench = request->context;
    bench->begun++;
    request_defer(request, count_teardown, bench);
    request->is_authenticated = !request_query(request, "anonymous");
    const char *denial = request_query(request, "deny");
    return denial ? fail(error, STATUS_DENIED, "%s", denial) : STATUS_OK;
}

static enum status echo(struct request *request, struct error *error)
{
    (void)error;
    buffer_append(&request->reply, buffer_text(&request->body), request->body.size);
    reply_with(request, HTTP_OK, TEXT_TYPE);
    return STATUS_OK;
}

static enum status write_to_full_disk(struct request *request, struct bytes piece,
                                      struct error *error)
{
    (void)request, (void)piece;
    return fail(error, STATUS_NO_SPACE, "the disk is full");
}

static enum status open_full_disk(struct request *request, struct error *error)
{
    (void)error;
    request_stream_body(request, write_to_full_disk, NULL);
    return STATUS_OK;
}

static enum status read_contents(void *source, char *data, size_t *size, struct error *error)
{
    struct reading *reading = source;
    if (reading->position >= reading->bench->fails_at)
        return fail(error, STATUS_UNAVAILABLE, "the store broke");
    *size = MIN(*size, (size_t)reading->bench->read_bytes);
    memcpy(data, reading->bench->contents + reading->position, *size);
    reading->position += (int64_t)*size;
    return STATUS_OK;
}

static enum status send_contents(struct request *request, struct error *error)
{
    struct reading *reading = arena_allocate(&request->arena, sizeof *reading);
    reading->bench = request->context;
    REQUIRE(parse_count(request->parameter, &reading->size));
    return reply_with_stream(request, HTTP_OK, reading->size, read_contents, reading, error);
}

static enum status wait_while_stalled(struct request *request, struct error *error)
{
    const struct bench *bench = request->context;
    while (bench->is_stalled)
        sleep_ms(1);
    return echo(request, error);
}

static const struct route routes[] = {
    {"GET", "/wait", "wait", wait_while_stalled, NULL},
    {"DELETE", "/wait", "wait", wait_while_stalled, NULL},
    {"POST", "/echo", "echo", echo, NULL},
    {"POST", "/full", "full", echo, open_full_disk},
    {"GET", "/stream/*", "stream", send_contents, NULL},
};
static const struct route_table table = {.prefix = "",
                                         .guard = guard,
                                         .refuse = refuse_in_v1_form,
                                         .routes = routes,
                                         .route_count = COUNT_OF(routes)};
static const struct route_table *const tables[] = {&table, NULL};

static int set_up(void **state)
{
    struct bench *bench = *state = allocate(sizeof *bench);
    struct fixture *fixture = bench->fixture = fixture_open(STEPPED_CLOCK);
    bench->fails_at = INT64_MAX;
    bench->contents = allocate(FILE_BYTES);
    for (uint32_t offset = 0; offset < FILE_BYTES; offset += sizeof offset)
        memcpy(bench->contents + offset, &offset, sizeof offset);

    struct server_plan plan = {.runtime = &fixture->runtime,
                               .host = "127.0.0.1",
                               .connection_limit = CONNECTION_LIMIT,
                               .tables = tables,
                               .context = bench};
    assert_ok(server_open(&plan, &bench->server, &fixture->error), &fixture->error);
    server_start(bench->server);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    server_close(bench->server);
    assert_int_equal(bench->begun, bench->torn_down);
    fixture_close(bench->fixture);
    free(bench->contents);
    free(bench);
    return 0;
}

static int dial_from(const struct bench *bench, int client)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(server_port(bench->server)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_MS / 1000},
               sizeof(struct timeval));
    return client;
}

static int dial(const struct bench *bench)
{
    return dial_from(bench, socket(AF_INET, SOCK_STREAM, 0));
}

static void say(int client, struct bytes bytes)
{
    assert_int_equal(send(client, bytes.data, bytes.size, MSG_NOSIGNAL), bytes.size);
}

/* `line` is a method and a target; `headers` are whole lines. */
static void ask(int client, const char *line, const char *headers)
{
    struct buffer head = buffer_with_limit(MIB);
    buffer_format(&head, "%s HTTP/1.1\r\nHost: test\r\n%s\r\n", line, headers);
    say(client, buffer_bytes(&head));
    buffer_free(&head);
}

/* Returns the Content-Length, after checking that the head holds `part`. */
static size_t hear_head(int client, const char *part)
{
    char head[1024] = "";
    for (size_t size = 0; !strstr(head, "\r\n\r\n"); size++)
        assert_int_equal(recv(client, head + size, 1, 0), 1);
    assert_contains(head, part);
    return strtoul(strstr(head, "Content-Length:") + strlen("Content-Length:"), NULL, 10);
}

static void hear(int client, const char *head_part, const char *body_part)
{
    char body[1024] = "";
    size_t size = hear_head(client, head_part);
    if (size > 0)
        assert_int_equal(recv(client, body, size, MSG_WAITALL), size);
    assert_contains(body, body_part);
}

static void assert_usable(int client)
{
    ask(client, "POST /echo", "Content-Length: 2\r\n");
    say(client, bytes_of_text("hi"));
    hear(client, " 200 ", "hi");
}

static void assert_hung_up(int client)
{
    assert_int_equal(recv(client, &(char){0}, 1, 0), 0);
    close(client);
}

/* Returns how much of the body arrived, all of which must be right. */
static size_t download(const struct bench *bench, int client, size_t size)
{
    char line[64];
    text_format(line, sizeof line, "GET /stream/%zu", size);
    ask(client, line, "");
    assert_int_equal(hear_head(client, " 200 "), size);
    char *body = allocate(size + 1);
    size_t received = size > 0 ? recv(client, body, size, MSG_WAITALL) : 0;
    assert_true(memcmp(body, bench->contents, received) == 0);
    free(body);
    return received;
}

static void every_shape_of_body_arrives_whole_on_one_connection(void **state)
{
    struct bench *bench = *state;
    static const size_t sizes[] = {0, 1, 256 * KIB, 256 * KIB + 1, FILE_BYTES};
    static const int64_t read_sizes[] = {FILE_BYTES, 4099};
    int client = dial(bench);
    for (size_t cut = 0; cut < COUNT_OF(read_sizes); cut++) {
        bench->read_bytes = read_sizes[cut];
        for (size_t index = 0; index < COUNT_OF(sizes); index++)
            assert_int_equal(download(bench, client, sizes[index]), sizes[index]);
    }
    close(client);
}

static void a_failure_is_a_refusal_of_a_small_body_and_cuts_a_large_one(void **state)
{
    struct bench *bench = *state;
    bench->read_bytes = MIB;
    bench->fails_at = 0;
    int client = dial(bench);
    ask(client, "HEAD /stream/5000000000", "");
    assert_int_equal(hear_head(client, " 200 "), 5000000000);
    ask(client, "GET /stream/9", "");
    hear(client, " 503 ", "the store broke");

    bench->fails_at = 2 * MIB;
    assert_int_equal(download(bench, client, FILE_BYTES), 2 * MIB);
    assert_hung_up(client);
}

static void a_refusal_reaches_a_client_that_is_still_sending(void **state)
{
    struct bench *bench = *state;
    struct bytes body = {bench->contents, FILE_BYTES};
    int client = dial(bench);
    ask(client, "POST /full", "Content-Length: 8388608\r\n");
    say(client, body);
    hear(client, " 400 ", "the disk is full");
    ask(client, "POST /echo?deny=no", "");
    hear(client, " 403 ", "no");

    ask(client, "POST /echo?deny=no", "Content-Length: 25165824\r\n");
    for (int third = 0; third < 3; third++)
        say(client, body);
    hear(client, " 403 ", "no");
    assert_hung_up(client);
}

static void what_is_past_a_limit_or_ambiguous_is_refused_without_its_body(void **state)
{
    struct bench *bench = *state;
    char padding[HEADERS_MAX_BYTES + 1];
    text_format(padding, sizeof padding, "X: %0*d\r\n", HEADERS_MAX_BYTES - 10, 0);
    const char *const cases[][4] = {
        {"POST /echo", "Content-Length: 262145\r\n", " 413 ", "262144"},
        {"POST /echo?deny=no", "Content-Length: 1\r\n", " 403 ", "no"},
        {"POST /echo", padding, " 431 ", "32768"},
        {"POST /echo?key=a%00b", "", " 400 ", ""},
        {"POST /echo", "Content-Length: 1\r\nContent-Length: 2\r\n", " 400 ", ""},
        {"POST /echo", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", " 400 ", ""},
        /* Later releases of libmicrohttpd refuse this themselves, with 501. */
        {"POST /echo", "Transfer-Encoding: gzip\r\n", "Connection: close", ""},
        {"POST /echo?deny=no", "Content-Length: 1\r\nExpect: 100-continue\r\n", " 403 ", "no"},
        {"GET /echo", "", "Allow: POST", "no route"},
        {"PUT /wait", "", "Allow: GET, HEAD, DELETE\r\n", "no route"},
        {"GET /nothing", "", " 404 ", "no route"},
        /* BuildKit would take these words for a duplicate. */
        {"POST /echo?deny=Already+Exists", "", " 403 ", "Already_Exists"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        int client = dial(bench);
        ask(client, cases[index][0], cases[index][1]);
        hear(client, cases[index][2], cases[index][3]);
        close(client);
    }
}

static void wait_for_requests(const struct bench *bench, int count)
{
    for (int64_t deadline = monotonic_ms() + PATIENCE_MS; bench->begun < count; sleep_ms(1))
        assert_true(monotonic_ms() < deadline);
}

static void headers_at_the_limit_leave_room_for_the_rest(void **state)
{
    struct bench *bench = *state;
    struct buffer request = buffer_with_limit(MIB);
    buffer_format(&request, "POST /echo HTTP/1.1\r\nHost: test\r\nX: %031000d\r\n", 0);
    for (int index = 0; index < 100; index++)
        buffer_format(&request, "X-%02d: 0\r\n", index);
    buffer_append_text(&request, "Content-Length: 100000\r\n");
    buffer_format(&request, "Y: %0*d\r\n\r\n", (int)(HEADERS_MAX_BYTES - request.size - 7), 0);
    assert_int_equal(request.size, HEADERS_MAX_BYTES);
    buffer_append(&request, bench->contents, 100000);

    int client = dial(bench);
    say(client, buffer_bytes(&request));
    assert_int_equal(hear_head(client, " 200 "), 100000);
    close(client);
    buffer_free(&request);
}

static void a_body_arrives_in_chunks_after_100_continue(void **state)
{
    int client = dial(*state);
    ask(client, "POST /echo", "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n");
    char interim[sizeof "HTTP/1.1 100 Continue\r\n\r\n"] = "";
    recv(client, interim, sizeof interim - 1, MSG_WAITALL);
    assert_contains(interim, " 100 ");
    say(client, bytes_of_text("2\r\nin\r\n7\r\n chunks\r\n0\r\n\r\n"));
    hear(client, " 200 ", "in chunks");
    assert_usable(client);
    close(client);
}

static void a_chunk_whose_size_line_never_ends_is_given_up(void **state)
{
    struct bench *bench = *state;
    struct buffer line = buffer_with_limit(MIB);
    buffer_format(&line, "1;%0*d", 2 * HEADERS_MAX_BYTES, 0);
    int client = dial(bench);
    ask(client, "POST /echo", "Transfer-Encoding: chunked\r\n");
    wait_for_requests(bench, 1);
    say(client, buffer_bytes(&line));
    assert_int_equal(poll(&(struct pollfd){client, POLLIN, 0}, 1, PATIENCE_MS), 1);
    close(client);
    assert_int_equal(server_drain(bench->server, monotonic_ms() + PATIENCE_MS), 0);
    buffer_free(&line);
}

static void a_request_that_stalls_holds_up_no_other(void **state)
{
    struct bench *bench = *state;
    int clients[CONNECTION_LIMIT];
    for (size_t index = 0; index < COUNT_OF(clients); index++)
        clients[index] = dial(bench);
    for (int round = 0; round < 2; round++) {
        int begun = bench->begun;
        bench->is_stalled = true;
        ask(clients[0], "GET /wait", "");
        ask(clients[1], "GET /wait", "");
        wait_for_requests(bench, begun + 2);
        assert_usable(clients[2]);

        bench->is_stalled = false;
        hear(clients[0], " 200 ", "");
        hear(clients[1], " 200 ", "");
    }
    for (size_t index = 0; index < COUNT_OF(clients); index++)
        close(clients[index]);
}

static void requests_that_come_in_one_packet_are_answered_in_order(void **state)
{
    struct buffer requests = buffer_with_limit(MIB);
    for (int index = 0; index < 1000; index++)
        buffer_format(&requests,
                      "POST /echo HTTP/1.1\r\nHost: test\r\nContent-Length: 3\r\n\r\n%03d", index);
    int client = dial(*state);
    say(client, buffer_bytes(&requests));
    for (int index = 0; index < 1000; index++) {
        char body[16];
        text_format(body, sizeof body, "%03d", index);
        hear(client, " 200 ", body);
    }
    close(client);
    buffer_free(&requests);
}

/* The cork makes one packet of the last bytes and the hang-up. */
static int say_and_hang_up(const struct bench *bench, const char *text)
{
    int client = dial(bench);
    setsockopt(client, IPPROTO_TCP, TCP_CORK, &(int){true}, sizeof(int));
    say(client, bytes_of_text(text));
    shutdown(client, SHUT_WR);
    return client;
}

static void a_hang_up_that_comes_with_the_last_bytes_is_noticed(void **state)
{
    int whole = say_and_hang_up(*state, "GET /wait HTTP/1.1\r\nHost: test\r\n\r\n");
    int in_headers = say_and_hang_up(*state, "GET /wait HTTP/1.1\r\nHo");
    int in_body = say_and_hang_up(
        *state, "POST /echo HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\npart");
    hear(whole, " 200 ", "");
    assert_hung_up(whole);
    assert_hung_up(in_headers);
    assert_hung_up(in_body);
}

static void slow_headers_are_cut_after_two_minutes_but_a_slow_body_is_not(void **state)
{
    struct bench *bench = *state;
    int trickling = dial(bench);
    say(trickling, bytes_of_text("POST /echo HTTP/1.1\r\nHost: te"));
    int uploading = dial(bench);
    ask(uploading, "POST /echo", "Content-Length: 4\r\n");
    wait_for_requests(bench, 1);

    clock_advance(&bench->fixture->clock, SECOND_MS);
    int younger = dial(bench);
    assert_usable(younger);
    clock_advance(&bench->fixture->clock, 2 * MINUTE_MS - SECOND_MS);
    assert_hung_up(trickling);

    say(uploading, bytes_of_text("slow"));
    hear(uploading, " 200 ", "slow");
    assert_usable(younger);
    close(uploading);
    close(younger);
}

static void past_the_connection_limit_a_client_waits_for_an_idle_one_to_go(void **state)
{
    struct bench *bench = *state;
    int idle[CONNECTION_LIMIT];
    for (size_t index = 0; index < COUNT_OF(idle); index++)
        assert_usable(idle[index] = dial(bench));

    int late = dial(bench);
    ask(late, "POST /echo", "");
    struct pollfd answer = {late, POLLIN, 0};
    assert_int_equal(poll(&answer, 1, 100), 0);
    clock_advance(&bench->fixture->clock, MINUTE_MS);
    hear(late, " 200 ", "");
    for (size_t index = 0; index < COUNT_OF(idle); index++)
        close(idle[index]);
    close(late);
}

static void past_the_connection_limit_an_unauthenticated_trickle_goes_first(void **state)
{
    struct bench *bench = *state;
    int idle = dial(bench);
    assert_usable(idle);
    int uploading = dial(bench);
    ask(uploading, "POST /echo", "Content-Length: 4\r\n");
    /* What an earlier request proved does not count: a proxy shares its connections. */
    int trickling = dial(bench);
    assert_usable(trickling);
    ask(trickling, "POST /echo?anonymous=1", "Content-Length: 4\r\nExpect: 100-continue\r\n");
    assert_true(recv(trickling, (char[64]){0}, 64, 0) > 0);

    clock_advance(&bench->fixture->clock, 2 * SECOND_MS);
    int late = dial(bench);
    assert_usable(late);
    assert_hung_up(trickling);
    assert_usable(idle);
    say(uploading, bytes_of_text("slow"));
    hear(uploading, " 200 ", "slow");
    close(idle);
    close(uploading);
    close(late);
}

static void a_client_waits_while_there_is_no_descriptor_for_it(void **state)
{
    int first = dial(*state);
    assert_usable(first);
    int late = socket(AF_INET, SOCK_STREAM, 0);
    int lowest_free = dup(late);
    close(lowest_free);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);

    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, limit.rlim_max}), 0);
    dial_from(*state, late);
    int event_count = poll(&(struct pollfd){late, POLLIN, 0}, 1, 100);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(event_count, 0);
    assert_usable(late);
    close(first);
    close(late);
}

static void draining_lets_a_running_request_finish_and_then_closes_it(void **state)
{
    struct bench *bench = *state;
    int client = dial(bench);
    ask(client, "POST /echo", "Content-Length: 4\r\n");
    wait_for_requests(bench, 1);
    clock_advance(&bench->fixture->clock, SECOND_MS);
    assert_int_equal(server_drain(bench->server, monotonic_ms()), 1);

    say(client, bytes_of_text("last"));
    hear(client, "Connection: close", "last");
    assert_hung_up(client);
    assert_int_equal(server_drain(bench->server, monotonic_ms() + PATIENCE_MS), 0);
}

static void a_request_that_arrives_as_draining_ends_is_answered_before_it_does(void **state)
{
    struct bench *bench = *state;
    int client = dial(bench);
    int idle = dial(bench);
    int later = dial(bench); /* served only after those two were admitted */
    assert_usable(later);
    close(later);
    clock_advance(&bench->fixture->clock, SECOND_MS);

    server_wind_down(bench->server);
    ask(client, "GET /wait", "");
    assert_int_equal(server_drain(bench->server, monotonic_ms() + PATIENCE_MS), 0);
    assert_int_equal(bench->torn_down, 2);
    hear(client, " 200 ", "");
    assert_hung_up(client);
    assert_hung_up(idle);
}

static void
while_a_request_holds_up_draining_other_connections_are_still_closed_when_idle(void **state)
{
    struct bench *bench = *state;
    int idle = dial(bench);
    int running = dial(bench);
    ask(running, "POST /echo", "Content-Length: 4\r\n");
    wait_for_requests(bench, 1);
    server_drain(bench->server, monotonic_ms());

    clock_advance(&bench->fixture->clock, 2 * MINUTE_MS);
    int64_t deadline = monotonic_ms() + PATIENCE_MS;
    while (poll(&(struct pollfd){idle, POLLIN, 0}, 1, 0) == 0 && monotonic_ms() < deadline)
        server_drain(bench->server, monotonic_ms() + 10);
    assert_hung_up(idle);
    close(running);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_shape_of_body_arrives_whole_on_one_connection),
        TEST(a_failure_is_a_refusal_of_a_small_body_and_cuts_a_large_one),
        TEST(a_refusal_reaches_a_client_that_is_still_sending),
        TEST(what_is_past_a_limit_or_ambiguous_is_refused_without_its_body),
        TEST(headers_at_the_limit_leave_room_for_the_rest),
        TEST(a_body_arrives_in_chunks_after_100_continue),
        TEST(a_chunk_whose_size_line_never_ends_is_given_up),
        TEST(a_request_that_stalls_holds_up_no_other),
        TEST(requests_that_come_in_one_packet_are_answered_in_order),
        TEST(a_hang_up_that_comes_with_the_last_bytes_is_noticed),
        TEST(slow_headers_are_cut_after_two_minutes_but_a_slow_body_is_not),
        TEST(past_the_connection_limit_a_client_waits_for_an_idle_one_to_go),
        TEST(past_the_connection_limit_an_unauthenticated_trickle_goes_first),
        TEST(a_client_waits_while_there_is_no_descriptor_for_it),
        TEST(draining_lets_a_running_request_finish_and_then_closes_it),
        TEST(a_request_that_arrives_as_draining_ends_is_answered_before_it_does),
        TEST(while_a_request_holds_up_draining_other_connections_are_still_closed_when_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
