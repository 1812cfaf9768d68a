/* The pool of connections, and what to do when one fails.
 *
 * 1. Work runs again after a conflict or a lost connection, which driver.h allows.
 * 2. The database is down once a connection falls silent, or none is left and none can be made.
 *    From then on no caller connects: prompt work fails at once, patient work waits, and one
 *    background thread looks for the server's return.
 * 3. A server that takes no writes counts as down. Only WORK_READ_ANYWHERE still goes to it. */
#include "base/memory.h"
#include "base/pool.h"
#include "base/worker.h"
#include "catalog/postgres/session.h"
#include "catalog/postgres/sharing.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    PATIENCE_MS = 30 * SECOND_MS,
    FIRST_PAUSE_MS = 1,
    LONGEST_PAUSE_MS = 100,
    PROBE_PAUSE_MS = 100,
};

struct postgres {
    struct driver base;
    struct pool *sessions;
    struct pool *read_only_sessions;
    struct batch *sharing;
    struct worker *prober;
    atomic_int open_sessions;
    atomic_bool is_down;

    pthread_mutex_t lock; /* guards the reason */
    struct error reason;
};

static void declare_down(struct postgres *postgres, const struct error *reason)
{
    pthread_mutex_lock(&postgres->lock);
    postgres->reason = *reason;
    pthread_mutex_unlock(&postgres->lock);

    if (atomic_exchange(&postgres->is_down, true))
        return;
    log_message(postgres->base.runtime->log, LOG_WARNING, "waiting for the database: %s",
                reason->message);
    worker_wake(postgres->prober);
}

static enum status check_up(struct postgres *postgres, struct error *error)
{
    if (!postgres->is_down)
        return STATUS_OK;
    pthread_mutex_lock(&postgres->lock);
    *error = postgres->reason;
    pthread_mutex_unlock(&postgres->lock);
    return STATUS_UNAVAILABLE;
}

static enum status try_connecting(const struct settings *settings, struct error *error)
{
    struct postgres_connection connection;
    enum status status = postgres_connect(settings, WRITABLE_SERVER, &connection, error);

    if (status == STATUS_OK)
        postgres_disconnect(&connection);
    return status;
}

static bool probe(void *context)
{
    struct postgres *postgres = context;
    struct error error;

    if (!postgres->is_down)
        return false;
    pool_empty(postgres->sessions);
    if (try_connecting(postgres->base.runtime->settings, &error) == STATUS_OK) {
        postgres->is_down = false;
        pool_empty(postgres->read_only_sessions);
        log_message(postgres->base.runtime->log, LOG_INFO, "the database is back");
        return false;
    }
    pthread_mutex_lock(&postgres->lock);
    postgres->reason = error;
    pthread_mutex_unlock(&postgres->lock);
    sleep_ms(PROBE_PAUSE_MS);
    return true;
}

static enum status create_session(void *context, void **handle, struct error *error)
{
    struct postgres *postgres = context;
    struct postgres_session *session;
    /* Asked again here, for those who were queueing for a connection when it went down. */
    enum status status = check_up(postgres, error);

    if (status != STATUS_OK)
        return status;
    status = postgres_session_open(&postgres->base, WRITABLE_SERVER, &session, error);
    if (status == STATUS_OK) {
        postgres->open_sessions++;
        *handle = session;
    } else if (postgres->open_sessions == 0) { /* else it may only be at its limit */
        declare_down(postgres, error);
    }
    return status;
}

static void destroy_session(void *handle)
{
    struct postgres_session *session = handle;

    ((struct postgres *)session->base.driver)->open_sessions--;
    postgres_session_close(session);
}

static enum status attempt(struct postgres *postgres, bool in_transaction, session_work *work,
                           void *context, enum postgres_fault *fault, struct error *error)
{
    void *handle;

    if (check_up(postgres, error) != STATUS_OK ||
        pool_borrow(postgres->sessions, &handle, error) != STATUS_OK) {
        *fault = postgres->is_down ? FAULT_SILENT : FAULT_LOST;
        return STATUS_UNAVAILABLE;
    }

    struct postgres_session *session = handle;
    enum status status = postgres_session_run(session, in_transaction, work, context, error);
    *fault = session->connection.fault;
    if (*fault < FAULT_LOST) {
        pool_return(postgres->sessions, session);
        return status;
    }
    if (*fault == FAULT_SILENT)
        declare_down(postgres, &(struct error){"postgres: the server does not answer"});
    pool_empty(postgres->sessions);
    pool_discard(postgres->sessions, session);
    return status;
}

static enum status create_read_only_session(void *driver, void **handle, struct error *error)
{
    struct postgres_session *session = NULL;
    enum status status = postgres_session_open(driver, ANY_SERVER, &session, error);
    *handle = session;
    return status;
}

static void destroy_read_only_session(void *session)
{
    postgres_session_close(session);
}

static enum status read_anywhere(struct postgres *postgres, session_work *work, void *context,
                                 struct error *error)
{
    void *handle;
    if (pool_borrow(postgres->read_only_sessions, &handle, error) != STATUS_OK)
        return STATUS_UNAVAILABLE;

    struct postgres_session *session = handle;
    enum status status = postgres_session_run(session, false, work, context, error);
    if (session->connection.fault < FAULT_LOST && postgres->is_down)
        pool_return(postgres->read_only_sessions, session);
    else
        pool_discard(postgres->read_only_sessions, session);
    return status == STATUS_OK ? status : STATUS_UNAVAILABLE;
}

static bool is_worth_repeating(enum postgres_fault fault, bool is_patient)
{
    if (fault == FAULT_SLOW || fault == FAULT_SILENT)
        return is_patient;
    return fault == FAULT_CONFLICT || fault == FAULT_LOST;
}

static enum status postgres_run(struct driver *driver, enum work_kind kind, session_work *work,
                                void *context, struct error *error)
{
    struct postgres *postgres = (struct postgres *)driver;
    bool is_patient = kind == WORK_PATIENT_READ || kind == WORK_PATIENT_WRITE;
    bool in_transaction = kind == WORK_WRITE || kind == WORK_PATIENT_WRITE;
    int64_t timeout_ms = driver->runtime->settings->db_postgres_timeout_seconds * SECOND_MS;
    int64_t deadline = monotonic_ms() + (is_patient ? PATIENCE_MS : timeout_ms);
    int64_t pause_ms = FIRST_PAUSE_MS;

    for (;;) {
        enum postgres_fault fault;
        enum status status = attempt(postgres, in_transaction, work, context, &fault, error);

        if (kind == WORK_READ_ANYWHERE && status == STATUS_UNAVAILABLE && postgres->is_down)
            return read_anywhere(postgres, work, context, error);
        if (!is_worth_repeating(fault, is_patient) || monotonic_ms() >= deadline)
            return status;
        sleep_ms(pause_ms);
        pause_ms = pause_ms * 2 < LONGEST_PAUSE_MS ? pause_ms * 2 : LONGEST_PAUSE_MS;
    }
}

static enum status postgres_find(struct driver *driver, const struct finding *finding,
                                 struct error *error)
{
    return postgres_share(((struct postgres *)driver)->sharing, finding, error);
}

static void postgres_close(struct driver *driver)
{
    struct postgres *postgres = (struct postgres *)driver;

    worker_stop(postgres->prober);
    batch_close(postgres->sharing);
    pool_close(postgres->sessions);
    pool_close(postgres->read_only_sessions);
    pthread_mutex_destroy(&postgres->lock);
    free(postgres);
}

static const struct pool_type session_type = {create_session, destroy_session};
static const struct pool_type read_only_session_type = {create_read_only_session,
                                                        destroy_read_only_session};

static const struct driver_type postgres_type = {
    .is_shared = true,
    .run = postgres_run,
    .find = postgres_find,
    .start = postgres_start,
    .next_row = postgres_next_row,
    .integer = postgres_integer,
    .bytes = postgres_bytes,
    .close = postgres_close,
};

/* A server that is still starting is worth waiting for, and one that turns us away is not. It may
 * have finished starting between two of these questions, so it is asked once more. */
static enum status check_login(const struct settings *settings, struct error *error)
{
    if (try_connecting(settings, error) == STATUS_OK)
        return STATUS_OK;
    /* libpq's ping takes a server that it cannot trust for one that is not there yet. */
    bool is_untrusted =
        strstr(error->message, "certificate") || strstr(error->message, "support SSL");
    return is_untrusted || postgres_is_running(settings) ? try_connecting(settings, error)
                                                         : STATUS_OK;
}

enum status postgres_open(const struct runtime *runtime, struct driver **driver,
                          struct error *error)
{
    const struct settings *settings = runtime->settings;
    enum status status = postgres_check_settings(settings, error);

    if (status == STATUS_OK)
        status = check_login(settings, error);
    if (status != STATUS_OK)
        return status;

    struct postgres *postgres = allocate(sizeof *postgres);
    postgres->base = (struct driver){&postgres_type, runtime};
    pthread_mutex_init(&postgres->lock, NULL);
    postgres->sessions = pool_open(&session_type, postgres, settings->db_postgres_pool_size);
    postgres->read_only_sessions =
        pool_open(&read_only_session_type, &postgres->base, settings->db_postgres_pool_size);
    postgres->sharing = postgres_sharing_open(&postgres->base);
    postgres->prober = worker_start("postgres", probe, postgres, HOUR_MS);
    *driver = &postgres->base;
    return STATUS_OK;
}
