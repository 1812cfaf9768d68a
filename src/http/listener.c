/* One thread polls the socket and accepts a client whenever the server has room. While a client is
 * waiting and cannot be accepted, the listener is "crowded", and tries again every few
 * milliseconds. The same thread calls the server's tick. */
#include "http/listener.h"

#include "base/clock.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* The kernel lowers this to its own maximum. */
    QUEUE_LENGTH = 65535,
    TICK_MS = 250,
    CROWDED_PAUSE_MS = 2,
    /* For each connection, beyond what is in flight. Left alone, a few hundred downloads fill all
     * the memory that the kernel allows TCP, and it starts to drop packets. */
    UNSENT_MAX_BYTES = 512 * KIB,
};

struct listener {
    const struct listener_type *type;
    void *context;
    int socket;
    int port;
    int stop_event;
    bool started;
    pthread_t thread;
    atomic_bool crowded;
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool listen_on(struct listener *listener, const struct addrinfo *wanted)
{
    int descriptor = socket(wanted->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    listener->socket = descriptor;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_MAX_BYTES}, sizeof(int));
    if (wanted->ai_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));

    union address bound = {0};
    if (bind(descriptor, wanted->ai_addr, wanted->ai_addrlen) != 0 ||
        listen(descriptor, QUEUE_LENGTH) != 0 ||
        getsockname(descriptor, &bound.any, &(socklen_t){sizeof bound}) != 0)
        return false;
    listener->port = ntohs(wanted->ai_family == AF_INET6 ? bound.v6.sin6_port : bound.v4.sin_port);
    return true;
}

/* NULL, or the reason why not. */
static const char *bind_listener(struct listener *listener, const char *host, int port)
{
    char service[16];
    text_format(service, sizeof service, "%d", port);
    struct addrinfo *addresses;
    int result =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (result != 0)
        return gai_strerror(result);

    const char *reason = listen_on(listener, addresses) ? NULL : strerror(errno);
    freeaddrinfo(addresses);
    return reason;
}

enum status listener_open(const char *host, int port, const struct listener_type *type,
                          void *context, struct listener **listener, struct error *error)
{
    struct listener *opened = allocate(sizeof *opened);
    opened->type = type;
    opened->context = context;
    opened->socket = -1;
    opened->stop_event = eventfd(0, EFD_CLOEXEC);

    const char *reason =
        opened->stop_event < 0 ? strerror(errno) : bind_listener(opened, host, port);
    if (reason) {
        listener_close(opened);
        return fail(error, STATUS_UNAVAILABLE, "cannot listen on port %d of %s: %s", port, host,
                    reason);
    }
    *listener = opened;
    return STATUS_OK;
}

/* Admits one client. False if there is none, or the process is out of room or descriptors. */
static bool accept_client(struct listener *listener)
{
    if (!listener->type->has_room(listener->context))
        return false;
    union address peer;
    socklen_t peer_size = sizeof peer;
    int client = accept4(listener->socket, &peer.any, &peer_size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0)
        listener->type->admit(listener->context, client, &peer.any, peer_size);
    return client >= 0;
}

static void *accept_clients(void *context)
{
    struct listener *listener = context;
    struct pollfd events[] = {{listener->socket, POLLIN, 0}, {listener->stop_event, POLLIN, 0}};
    int64_t next_tick = 0;

    while (!events[1].revents) {
        poll(events, COUNT_OF(events), listener->crowded ? 0 : TICK_MS);
        listener->crowded = events[0].revents && !accept_client(listener);
        if (listener->crowded)
            sleep_ms(CROWDED_PAUSE_MS);
        if (monotonic_ms() >= next_tick) {
            listener->type->tick(listener->context);
            next_tick = monotonic_ms() + TICK_MS;
        }
    }
    /* Closing the socket would reset whoever is still in its queue. */
    while (accept_client(listener))
        continue;
    return NULL;
}

void listener_start(struct listener *listener)
{
    listener->started = pthread_create(&listener->thread, NULL, accept_clients, listener) == 0;
    REQUIRE(listener->started);
    pthread_setname_np(listener->thread, "listener");
}

void listener_stop(struct listener *listener)
{
    if (listener->started) {
        eventfd_write(listener->stop_event, 1);
        pthread_join(listener->thread, NULL);
        listener->started = false;
    }
    if (listener->socket >= 0)
        close(listener->socket);
    listener->socket = -1;
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    listener_stop(listener);
    if (listener->stop_event >= 0)
        close(listener->stop_event);
    free(listener);
}

int listener_port(const struct listener *listener)
{
    return listener->port;
}

bool listener_is_crowded(const struct listener *listener)
{
    return listener->crowded;
}
