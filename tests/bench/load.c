/* Each thread has its own jobs, epoll set and tally; only the operation counter is shared. */
#include "load.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "protocol.h"

enum {
    EVENTS_AT_ONCE = 64,
    SILENCE_MAX_MILLISECONDS = 120000,
    REQUEST_MAX_BYTES = 32 * 1024 * 1024,
};

struct stream {
    struct job *job;
    bool busy;
    uint64_t request_index;
    struct connection connection;
};

struct job {
    struct operation operation;
    struct stream *streams;
    size_t position; /* in the plan's steps */
    uint64_t requests_started;
    uint64_t requests_ended;
    uint64_t operation_start;
    uint64_t step_start;
};

struct worker {
    const struct plan *plan;
    atomic_uint_fast64_t *operations_started;
    uint64_t deadline;
    pthread_t thread;
    struct network network;
    struct job *jobs;
    uint64_t job_count;
    uint64_t jobs_running;
    struct tally tally;
};

/* Gives the stream the next request of its job's step, if one is left. */
static void feed(const struct plan *plan, struct stream *stream)
{
    struct job *job = stream->job;
    enum step step = plan->steps[job->position];
    stream->busy = job->requests_started < plan_requests(plan, step);
    if (!stream->busy)
        return;
    stream->request_index = job->requests_started++;
    protocol_ask(plan, &job->operation, step, stream->request_index, &stream->connection);
}

static void start_step(const struct plan *plan, struct job *job, size_t position, uint64_t now)
{
    job->position = position;
    job->requests_started = 0;
    job->requests_ended = 0;
    job->step_start = now;
    for (uint64_t index = 0; index < plan->streams; index++)
        feed(plan, &job->streams[index]);
}

static void start_operation(struct worker *worker, struct job *job, uint64_t now)
{
    job->operation.number = (*worker->operations_started)++;
    job->operation_start = now;
    if (job->operation.number < worker->plan->max_operations && now < worker->deadline)
        start_step(worker->plan, job, 0, now);
    else
        worker->jobs_running--;
}

static void end_step(struct worker *worker, struct job *job, bool carry_on)
{
    const struct plan *plan = worker->plan;
    struct tally *tally = &worker->tally;
    enum step step = plan->steps[job->position];
    uint64_t now = (uint64_t)monotonic_us();
    tally->step_microseconds[step] += now - job->step_start;
    if (step == STEP_SEND || step == STEP_FETCH)
        tally->payload_bytes += plan->payload_bytes;

    if (carry_on && job->position + 1 < plan->step_count) {
        start_step(plan, job, job->position + 1, now);
        return;
    }
    tally->cut_short += !carry_on;
    histogram_record(&tally->operations, now - job->operation_start);
    start_operation(worker, job, now);
}

static void serve_event(struct worker *worker, struct stream *stream)
{
    if (!stream->busy || !connection_advance(&stream->connection))
        return;
    struct job *job = stream->job;
    bool carry_on =
        protocol_accept(worker->plan, &job->operation, worker->plan->steps[job->position],
                        stream->request_index, &stream->connection.reply);
    feed(worker->plan, stream);
    if (++job->requests_ended == job->requests_started)
        end_step(worker, job, carry_on);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->jobs_running = worker->job_count;
    for (uint64_t index = 0; index < worker->job_count; index++)
        start_operation(worker, &worker->jobs[index], (uint64_t)monotonic_us());
    while (worker->jobs_running > 0) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count =
            epoll_wait(worker->network.poller, events, EVENTS_AT_ONCE, SILENCE_MAX_MILLISECONDS);
        if (count == 0)
            errx(EXIT_FAILURE, "the server was silent for %d ms", SILENCE_MAX_MILLISECONDS);
        if (count < 0 && errno != EINTR)
            err(EXIT_FAILURE, "epoll_wait");
        for (int index = 0; index < count; index++)
            serve_event(worker, events[index].data.ptr);
    }
    return NULL;
}

static void open_job(struct worker *worker, struct job *job)
{
    job->operation.url = buffer_with_limit(REPLY_KEPT_BYTES);
    job->operation.body = buffer_with_limit(REQUEST_MAX_BYTES);
    job->streams = allocate(worker->plan->streams * sizeof *job->streams);
    for (uint64_t index = 0; index < worker->plan->streams; index++) {
        struct stream *stream = &job->streams[index];
        stream->job = job;
        stream->connection.network = &worker->network;
        stream->connection.owner = stream;
        stream->connection.request = buffer_with_limit(REQUEST_MAX_BYTES);
        connection_reach(&stream->connection, worker->plan->url);
    }
}

static void close_job(const struct plan *plan, struct job *job)
{
    for (uint64_t index = 0; index < plan->streams; index++) {
        connection_close(&job->streams[index].connection);
        buffer_free(&job->streams[index].connection.request);
    }
    free(job->streams);
    buffer_free(&job->operation.url);
    buffer_free(&job->operation.body);
}

static void open_worker(struct worker *worker, const struct plan *plan, uint64_t job_count)
{
    worker->plan = plan;
    worker->job_count = job_count;
    worker->jobs = allocate(job_count * sizeof *worker->jobs);
    network_open(&worker->network);
    for (uint64_t index = 0; index < job_count; index++)
        open_job(worker, &worker->jobs[index]);
}

static void close_worker(struct worker *worker, struct tally *sum)
{
    histogram_add(&sum->operations, &worker->tally.operations);
    sum->cut_short += worker->tally.cut_short;
    sum->payload_bytes += worker->tally.payload_bytes;
    for (unsigned step = 0; step < STEP_COUNT; step++)
        sum->step_microseconds[step] += worker->tally.step_microseconds[step];
    for (uint64_t index = 0; index < worker->job_count; index++)
        close_job(worker->plan, &worker->jobs[index]);
    free(worker->jobs);
    network_close(&worker->network);
}

uint64_t load_run(const struct plan *plan, struct tally *tally)
{
    atomic_uint_fast64_t operations_started = 0;
    struct worker *workers = allocate(plan->threads * sizeof *workers);
    for (uint64_t index = 0; index < plan->threads; index++)
        open_worker(&workers[index], plan, (plan->jobs + index) / plan->threads);

    uint64_t start = (uint64_t)monotonic_us();
    for (uint64_t index = 0; index < plan->threads; index++) {
        workers[index].operations_started = &operations_started;
        workers[index].deadline = start + plan->max_milliseconds * 1000;
        if (pthread_create(&workers[index].thread, NULL, run_worker, &workers[index]) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    for (uint64_t index = 0; index < plan->threads; index++)
        pthread_join(workers[index].thread, NULL);
    uint64_t elapsed = (uint64_t)monotonic_us() - start;

    for (uint64_t index = 0; index < plan->threads; index++)
        close_worker(&workers[index], tally);
    free(workers);
    return elapsed;
}
