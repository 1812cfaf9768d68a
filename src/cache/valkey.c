#include "cache/valkey.h"

#include "base/batch.h"
#include "base/memory.h"
#include "base/text.h"
#include "cache/valkey_tls.h"
#include "cache/valkey_url.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/time.h>

enum {
    CONNECT_TIMEOUT_MS = 1000,
    COMMANDS_PER_ROUND_TRIP = 256,
};

struct valkey {
    const struct runtime *runtime;
    struct valkey_url url;
    SSL_CTX *tls; /* NULL without TLS */
    struct batch *round_trips;
    atomic_bool is_connected;

    pthread_mutex_t lock; /* guards what follows, and is held through a round trip */
    redisContext *connection;
    struct error problem;
};

struct command {
    char *text;
    int length;
    redisReply *reply;
};

static struct timeval timeval_of(int64_t milliseconds)
{
    return (struct timeval){milliseconds / SECOND_MS, milliseconds % SECOND_MS * 1000};
}

static const char *describe_failure(const redisContext *connection, const redisReply *reply)
{
    if (reply)
        return reply->str;
    /* hiredis 0.14 reports a timeout as the socket does. */
    return strcmp(connection->errstr, strerror(EAGAIN)) == 0 ? "no reply in time"
                                                             : connection->errstr;
}

/* Takes the command's reply. False if the connection is of no more use: a full Valkey still reads
 * and deletes, but any other refusal (a demoted primary, a revoked user) calls for a new one. */
static bool receive(struct valkey *valkey, struct command *command)
{
    void *received = NULL;

    redisGetReply(valkey->connection, &received);
    redisReply *reply = received;
    if (reply && reply->type != REDIS_REPLY_ERROR) {
        command->reply = reply;
        return true;
    }

    bool is_full = reply && strstr(reply->str, "OOM command not allowed");
    error_describe(&valkey->problem, "%s", describe_failure(valkey->connection, reply));
    metric_add(valkey->runtime->metrics, METRIC_L2_ERRORS, 1);
    freeReplyObject(reply);
    return is_full;
}

static void run_round_trip(void *context, void *const *items, size_t count)
{
    struct valkey *valkey = context;

    pthread_mutex_lock(&valkey->lock);
    for (size_t index = 0; index < count && valkey->connection; index++) {
        const struct command *command = items[index];

        REQUIRE(redisAppendFormattedCommand(valkey->connection, command->text, command->length) ==
                REDIS_OK);
    }
    for (size_t index = 0; index < count && valkey->connection; index++) {
        if (!receive(valkey, items[index])) {
            valkey->is_connected = false;
            redisFree(valkey->connection);
            valkey->connection = NULL;
        }
    }
    pthread_mutex_unlock(&valkey->lock);
}

static redisReply *submit(struct valkey *valkey, struct command *command)
{
    REQUIRE(command->length > 0);
    batch_submit(valkey->round_trips, command);
    redisFreeCommand(command->text);
    return command->reply;
}

redisReply *valkey_call(struct valkey *valkey, const char *format, ...)
{
    struct command command = {0};
    va_list arguments;

    if (!valkey->is_connected)
        return NULL;
    va_start(arguments, format);
    command.length = redisvFormatCommand(&command.text, format, arguments);
    va_end(arguments);
    return submit(valkey, &command);
}

bool valkey_delete(struct valkey *valkey, const redisReply *keys)
{
    struct command command = {0};

    if (keys->elements == 0)
        return true;
    const char **words = reallocate(NULL, 1 + keys->elements, sizeof *words);
    words[0] = "DEL";
    for (size_t index = 0; index < keys->elements; index++)
        words[1 + index] = keys->element[index]->str ? keys->element[index]->str : "";
    command.length =
        (int)redisFormatCommandArgv(&command.text, 1 + (int)keys->elements, words, NULL);
    free(words);
    return valkey_succeeded(submit(valkey, &command));
}

bool valkey_succeeded(redisReply *reply)
{
    bool succeeded = reply != NULL;

    freeReplyObject(reply);
    return succeeded;
}

void valkey_info_field(const redisReply *info, const char *name, char *text, size_t capacity)
{
    char start[64];

    text_format(start, sizeof start, "\n%s:", name);
    const char *line = info && info->type == REDIS_REPLY_STRING ? strstr(info->str, start) : NULL;
    text_copy(text, capacity, line ? line + strlen(start) : "");
    text[strcspn(text, "\r\n")] = '\0';
}

static enum status check_reply(redisContext *connection, redisReply *reply, struct error *error)
{
    enum status status = STATUS_OK;

    if (!reply || reply->type == REDIS_REPLY_ERROR)
        status = fail(error, STATUS_UNAVAILABLE, "%s", describe_failure(connection, reply));
    freeReplyObject(reply);
    return status;
}

static enum status log_in(const struct valkey_url *url, redisContext *connection,
                          struct error *error)
{
    if (!url->password[0])
        return STATUS_OK;

    redisReply *reply = url->user[0]
                            ? redisCommand(connection, "AUTH %s %s", url->user, url->password)
                            : redisCommand(connection, "AUTH %s", url->password);
    enum status status = check_reply(connection, reply, error);
    /* A server that does not know the command quotes its arguments. */
    if (status != STATUS_OK && strstr(error->message, "unknown command"))
        return fail(error, status, "the server does not know AUTH");
    return status;
}

static enum status set_timeout(redisContext *connection, int64_t timeout_ms, struct error *error)
{
    if (connection->err || redisSetTimeout(connection, timeval_of(timeout_ms)) != REDIS_OK)
        return fail(error, STATUS_UNAVAILABLE, "%s", connection->errstr);
    return STATUS_OK;
}

static enum status prepare_connection(struct valkey *valkey, redisContext *connection,
                                      struct error *error)
{
    enum status status = set_timeout(connection, CONNECT_TIMEOUT_MS, error);

    if (status == STATUS_OK && valkey->tls)
        status = valkey_tls_start(valkey->tls, connection, valkey->url.host, error);
    if (status == STATUS_OK)
        status = set_timeout(connection, valkey->runtime->settings->valkey_timeout_ms, error);
    if (status == STATUS_OK)
        status = log_in(&valkey->url, connection, error);
    if (status == STATUS_OK && valkey->url.database != 0)
        status = check_reply(connection,
                             redisCommand(connection, "SELECT %d", valkey->url.database), error);
    /* Proves that the server answers in time, and lets us run scripts. Serverless ones refuse a
     * script that names no key. */
    if (status == STATUS_OK)
        status = check_reply(
            connection,
            redisCommand(connection, "EVAL %s 1 %s", "return 1", VALKEY_KEY_PREFIX "probe"), error);
    return status;
}

void valkey_connect(struct valkey *valkey)
{
    struct error error;
    redisContext *connection =
        redisConnectWithTimeout(valkey->url.host, valkey->url.port, timeval_of(CONNECT_TIMEOUT_MS));

    REQUIRE(connection);
    bool is_connected = prepare_connection(valkey, connection, &error) == STATUS_OK;

    pthread_mutex_lock(&valkey->lock);
    if (is_connected) {
        valkey->connection = connection;
        valkey->is_connected = true;
    } else {
        error_describe(&valkey->problem, "cannot connect to %s port %d: %s", valkey->url.host,
                       valkey->url.port, error.message);
        redisFree(connection);
    }
    pthread_mutex_unlock(&valkey->lock);
}

bool valkey_is_connected(const struct valkey *valkey)
{
    return valkey->is_connected;
}

struct error valkey_last_problem(struct valkey *valkey)
{
    pthread_mutex_lock(&valkey->lock);
    struct error problem = valkey->problem;
    pthread_mutex_unlock(&valkey->lock);
    return problem;
}

enum status valkey_open(const struct runtime *runtime, struct valkey **opened, struct error *error)
{
    struct valkey_url url;
    enum status status = valkey_url_parse(runtime->settings->valkey_url, &url, error);

    if (status != STATUS_OK)
        return status;
    SSL_CTX *tls = url.uses_tls ? valkey_tls_open() : NULL;
    if (url.uses_tls && !tls)
        return fail(
            error, STATUS_INVALID,
            "VALKEY_URL asks for TLS, which needs a build with hiredis 1.0 or later and its "
            "library hiredis_ssl");

    struct valkey *valkey = allocate(sizeof *valkey);
    valkey->runtime = runtime;
    valkey->url = url;
    valkey->tls = tls;
    valkey->round_trips = batch_open(run_round_trip, valkey, COMMANDS_PER_ROUND_TRIP, 1);
    pthread_mutex_init(&valkey->lock, NULL);
    *opened = valkey;
    return STATUS_OK;
}

void valkey_close(struct valkey *valkey)
{
    batch_close(valkey->round_trips);
    redisFree(valkey->connection);
    SSL_CTX_free(valkey->tls);
    pthread_mutex_destroy(&valkey->lock);
    free(valkey);
}
