/* Uploads go out by sendfile(2), so that the generator leaves the cores to the server. Downloads
 * are really read, as any client must. */
#include "connection.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    NOISE_BYTES = 1024 * 1024,
    SINK_BYTES = 256 * 1024
};

void network_open(struct network *network)
{
    *network = (struct network){
        .poller = epoll_create1(0),
        .noise_file = memfd_create("noise", 0),
        .sink = allocate(SINK_BYTES),
    };
    if (network->poller < 0 || gnutls_certificate_allocate_credentials(&network->credentials) < 0 ||
        ftruncate(network->noise_file, NOISE_BYTES) < 0)
        err(EXIT_FAILURE, "set up a thread");
    network->noise =
        mmap(NULL, NOISE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, network->noise_file, 0);
    if (network->noise == MAP_FAILED)
        err(EXIT_FAILURE, "map the payload");
    random_fill(network->noise, NOISE_BYTES);
}

void network_close(struct network *network)
{
    munmap(network->noise, NOISE_BYTES);
    close(network->noise_file);
    close(network->poller);
    gnutls_certificate_free_credentials(network->credentials);
    free(network->sink);
}

static const char *authority_of(const char *url)
{
    const char *separator = strstr(url, "://");
    if (!separator)
        errx(EXIT_FAILURE, "a URL has no scheme");
    return separator + strlen("://");
}

static int connect_to(const char *origin, const char *default_port)
{
    char name[ORIGIN_MAX_BYTES];
    text_copy(name, sizeof name, authority_of(origin));
    char *host = name + (name[0] == '[');
    char *host_end = strchrnul(host, name[0] == '[' ? ']' : ':');
    const char *colon = strchr(host_end, ':');
    *host_end = '\0';

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    int failure = getaddrinfo(host, colon ? colon + 1 : default_port, &hints, &address);
    if (failure)
        errx(EXIT_FAILURE, "resolve %s: %s", origin, gai_strerror(failure));
    int descriptor = socket(address->ai_family, SOCK_STREAM, 0);
    if (descriptor < 0 || connect(descriptor, address->ai_addr, address->ai_addrlen) < 0)
        err(EXIT_FAILURE, "connect to %s", origin);
    freeaddrinfo(address);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return descriptor;
}

static void shake_hands(struct connection *connection)
{
    if (gnutls_init(&connection->tls, GNUTLS_CLIENT) < 0 ||
        gnutls_set_default_priority(connection->tls) < 0 ||
        gnutls_credentials_set(connection->tls, GNUTLS_CRD_CERTIFICATE,
                               connection->network->credentials) < 0)
        errx(EXIT_FAILURE, "cannot set up TLS");
    gnutls_transport_set_int(connection->tls, connection->socket);
    gnutls_handshake_set_timeout(connection->tls, GNUTLS_DEFAULT_HANDSHAKE_TIMEOUT);
    int result = gnutls_handshake(connection->tls);
    if (result < 0)
        errx(EXIT_FAILURE, "TLS with %s: %s", connection->origin, gnutls_strerror(result));
}

static void open_origin(struct connection *connection)
{
    bool secure = text_after(connection->origin, "https:") != NULL;
    connection->socket = connect_to(connection->origin, secure ? "443" : "80");
    if (secure)
        shake_hands(connection);
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = connection->owner}};
    if (fcntl(connection->socket, F_SETFL, O_NONBLOCK) < 0 ||
        epoll_ctl(connection->network->poller, EPOLL_CTL_ADD, connection->socket, &event) < 0)
        err(EXIT_FAILURE, "watch a connection");
}

void connection_reach(struct connection *connection, const char *url)
{
    size_t length = (size_t)(strchrnul(authority_of(url), '/') - url);
    if (length >= ORIGIN_MAX_BYTES)
        errx(EXIT_FAILURE, "a URL's host is too long");
    if (memcmp(connection->origin, url, length) == 0 && connection->origin[length] == '\0')
        return;
    connection_close(connection);
    memcpy(connection->origin, url, length);
    connection->origin[length] = '\0';
    open_origin(connection);
}

void connection_close(struct connection *connection)
{
    if (!connection->origin[0])
        return;
    if (connection->tls)
        gnutls_deinit(connection->tls);
    close(connection->socket);
    connection->tls = NULL;
    connection->origin[0] = '\0';
}

/* Turns what a read or write returned into the bytes moved, with 0 for "wait for an event". */
static size_t moved(const struct connection *connection, ssize_t result, const char *action)
{
    if (result > 0)
        return (size_t)result;
    if (result == 0)
        errx(EXIT_FAILURE, "%s %s: closed by the server", action, connection->origin);
    if (connection->tls ? result != GNUTLS_E_AGAIN : errno != EAGAIN)
        errx(EXIT_FAILURE, "%s %s: %s", action, connection->origin,
             connection->tls ? gnutls_strerror((int)result) : strerror(errno));
    return 0;
}

static size_t send_request_bytes(struct connection *connection)
{
    const char *data = connection->request.data + connection->request_sent;
    size_t length = connection->request.size - connection->request_sent;
    int flags = connection->payload_left > 0 ? MSG_MORE : 0;
    ssize_t result = connection->tls ? gnutls_record_send(connection->tls, data, length)
                                     : send(connection->socket, data, length, flags);
    return moved(connection, result, "send to");
}

static size_t send_noise(struct connection *connection)
{
    const struct network *network = connection->network;
    size_t length = connection->payload_left < NOISE_BYTES ? connection->payload_left : NOISE_BYTES;
    ssize_t result = connection->tls
                         ? gnutls_record_send(connection->tls, network->noise, length)
                         : sendfile(connection->socket, network->noise_file, &(off_t){0}, length);
    return moved(connection, result, "send to");
}

static size_t receive(struct connection *connection, char *data, size_t capacity)
{
    if (!connection->tls)
        return moved(connection, recv(connection->socket, data, capacity, 0), "read from");
    /* GnuTLS also says "again" after a session ticket, when no new event may follow. */
    ssize_t result = 0;
    do {
        errno = 0;
        result = gnutls_record_recv(connection->tls, data, capacity);
    } while (result == GNUTLS_E_AGAIN && errno != EAGAIN);
    return moved(connection, result, "read from");
}

/* Each of the next three returns whether its part of the exchange is over. */

static bool send_all(struct connection *connection)
{
    size_t sent = 1;
    while (sent > 0 && connection->request_sent < connection->request.size)
        connection->request_sent += sent = send_request_bytes(connection);
    while (sent > 0 && connection->payload_left > 0)
        connection->payload_left -= sent = send_noise(connection);
    return sent > 0;
}

static void parse_head(struct connection *connection, char *blank_line)
{
    const char *head = connection->received;
    struct reply *reply = &connection->reply;
    *blank_line = '\0';
    reply->body = blank_line + strlen("\r\n\r\n");
    reply->status = (int)strtol(strchrnul(head, ' '), NULL, 10);
    bool sized = reply->status == 204;
    for (const char *line = strchr(head, '\n'); line++; line = strchr(line, '\n')) {
        if (strncasecmp(line, "Content-Length:", strlen("Content-Length:")) == 0) {
            reply->body_length = strtoull(line + strlen("Content-Length:"), NULL, 10);
            sized = true;
        } else if (strncasecmp(line, "Connection: close", strlen("Connection: close")) == 0) {
            reply->closes = true;
        }
    }
    reply->body_kept = (size_t)(head + connection->received_length - reply->body);
    if (reply->status == 0 || !sized || reply->body_kept > reply->body_length)
        errx(EXIT_FAILURE, "a reply has no status, or not the right length:\n%s", head);
    connection->body_left = reply->body_length - reply->body_kept;
}

static size_t receive_and_keep(struct connection *connection)
{
    size_t length = receive(connection, connection->received + connection->received_length,
                            REPLY_KEPT_BYTES - connection->received_length);
    connection->received_length += length;
    connection->received[connection->received_length] = '\0';
    return length;
}

static bool receive_head(struct connection *connection)
{
    while (connection->reply.status == 0) {
        if (connection->received_length == REPLY_KEPT_BYTES)
            errx(EXIT_FAILURE, "a reply's head is over %d bytes", REPLY_KEPT_BYTES);
        if (receive_and_keep(connection) == 0)
            return false;
        char *blank_line = strstr(connection->received, "\r\n\r\n");
        if (blank_line)
            parse_head(connection, blank_line);
    }
    return true;
}

static bool receive_body(struct connection *connection)
{
    while (connection->body_left > 0) {
        bool keep = connection->received_length < REPLY_KEPT_BYTES;
        size_t length = keep ? receive_and_keep(connection)
                             : receive(connection, connection->network->sink, SINK_BYTES);
        if (length == 0)
            return false;
        if (length > connection->body_left)
            errx(EXIT_FAILURE, "a reply is longer than its Content-Length");
        connection->body_left -= length;
        connection->reply.body_kept += keep ? length : 0;
    }
    return true;
}

void connection_begin(struct connection *connection, const char *method, const char *url)
{
    if (connection->reply.closes)
        connection_close(connection);
    connection_reach(connection, url);
    connection->reply = (struct reply){0};
    connection->request_sent = 0;
    connection->received_length = 0;
    buffer_clear(&connection->request);
    buffer_format(&connection->request, "%s %s", method, url + strlen(connection->origin));
}

void connection_end_target(struct connection *connection)
{
    buffer_format(&connection->request, " HTTP/1.1\r\nHost: %s\r\nUser-Agent: load-generator\r\n",
                  authority_of(connection->origin));
}

void connection_send(struct connection *connection, const char *body, uint64_t length)
{
    struct buffer *request = &connection->request;
    if (length > 0)
        buffer_format(request, "Content-Length: %" PRIu64 "\r\n", length);
    buffer_append_text(request, "\r\n");
    if (body)
        buffer_append(request, body, length);
    if (request->overflowed)
        errx(EXIT_FAILURE, "a request is too long");
    connection->payload_left = body ? 0 : length;
    send_all(connection);
}

bool connection_advance(struct connection *connection)
{
    return send_all(connection) && receive_head(connection) && receive_body(connection);
}
