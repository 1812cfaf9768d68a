/* One thread a connection, and bytes move by splice(2) without being copied or parsed: a request
 * begins whenever the client speaks after the server did. (nginx's limit_rate would not do, since
 * it lets each reply's first second's worth through at once.) */
#include "front.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    CLIENT,
    SERVER
};

enum {
    SLICE_BYTES = 256 * 1024,
    CATCH_UP_MICROSECONDS = 2000, /* lets a thread make up for waking late */
};

struct front {
    struct front_settings settings;
    int listener;
    atomic_uint_fast64_t bytes_to_clients;
};

struct relay {
    struct front *front;
    int sockets[2];
    int pipe[2];
    int last_speaker;
    uint64_t busy_until;
};

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* Waits for as long as the slow link would take over these bytes. */
static void hold(struct relay *relay, int speaker, uint64_t bytes)
{
    const struct front_settings *settings = &relay->front->settings;
    uint64_t now = (uint64_t)monotonic_us();
    if (speaker == CLIENT && relay->last_speaker == SERVER)
        relay->busy_until = now + settings->delay_milliseconds * 1000;
    else if (relay->busy_until < now - CATCH_UP_MICROSECONDS)
        relay->busy_until = now - CATCH_UP_MICROSECONDS;
    relay->busy_until += bytes * 1000000 / settings->bytes_a_second;
    relay->last_speaker = speaker;
    if (relay->busy_until > now)
        usleep((useconds_t)(relay->busy_until - now));
}

static bool pass_slice(struct relay *relay, int speaker)
{
    ssize_t left = splice(relay->sockets[speaker], NULL, relay->pipe[1], NULL, SLICE_BYTES, 0);
    if (left <= 0)
        return false;
    hold(relay, speaker, (uint64_t)left);
    if (speaker == SERVER)
        relay->front->bytes_to_clients += (uint64_t)left;
    while (left > 0) {
        ssize_t sent =
            splice(relay->pipe[0], NULL, relay->sockets[!speaker], NULL, (size_t)left, 0);
        if (sent <= 0)
            return false;
        left -= sent;
    }
    return true;
}

static void *run_relay(void *argument)
{
    struct relay *relay = argument;
    struct pollfd ends[] = {{relay->sockets[CLIENT], POLLIN, 0},
                            {relay->sockets[SERVER], POLLIN, 0}};
    while (poll(ends, 2, -1) > 0 && pass_slice(relay, ends[SERVER].revents ? SERVER : CLIENT))
        ;
    for (int end = 0; end < 2; end++) {
        close(relay->sockets[end]);
        close(relay->pipe[end]);
    }
    free(relay);
    return NULL;
}

static void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        errx(EXIT_FAILURE, "front: cannot start a thread");
    pthread_detach(thread);
}

static void start_relay(struct front *front, int client)
{
    struct sockaddr_in upstream = loopback(front->settings.upstream_port);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&upstream, sizeof upstream) < 0)
        err(EXIT_FAILURE, "front: connect to port %d", front->settings.upstream_port);

    struct relay *relay = allocate(sizeof *relay);
    *relay = (struct relay){.front = front, .sockets = {client, server}, .last_speaker = SERVER};
    if (pipe(relay->pipe) < 0)
        err(EXIT_FAILURE, "front: pipe");
    /* Only for economy: a pipe of the default size means smaller slices. */
    (void)fcntl(relay->pipe[0], F_SETPIPE_SZ, SLICE_BYTES);
    for (int end = 0; end < 2; end++)
        setsockopt(relay->sockets[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    start_thread(run_relay, relay);
}

static void *accept_clients(void *argument)
{
    struct front *front = argument;
    int client = -1;
    while ((client = accept(front->listener, NULL, NULL)) >= 0)
        start_relay(front, client);
    err(EXIT_FAILURE, "front: accept");
}

static void say(uint64_t number)
{
    printf("%" PRIu64 "\n", number);
    (void)fflush(stdout);
}

void front_run(struct front_settings settings)
{
    struct front front = {.settings = settings, .listener = socket(AF_INET, SOCK_STREAM, 0)};
    struct sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    if (front.listener < 0 || bind(front.listener, (struct sockaddr *)&address, length) < 0 ||
        listen(front.listener, SOMAXCONN) < 0 ||
        getsockname(front.listener, (struct sockaddr *)&address, &length) < 0)
        err(EXIT_FAILURE, "front: listen");
    start_thread(accept_clients, &front);

    say(ntohs(address.sin_port));
    for (int character = getchar(); character != EOF; character = getchar())
        if (character == '\n')
            say(front.bytes_to_clients);
    _exit(EXIT_SUCCESS);
}
