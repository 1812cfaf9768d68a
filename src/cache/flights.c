/* A flight is one read of a key, made by one thread (its leader) and shared with the threads that
 * wait for it. The table holds each key's newest flight.
 *
 * Any thread may share the read of an immutable value. A mutable value may have changed since a
 * read started, so a thread that arrives after the start leads a new flight. That one starts when
 * the earlier one finishes, and until then later arrivals join it.
 *
 * The lock guards the table and `has_started`. Waiters sleep on a semaphore, so that they do not
 * all contend for the lock when they wake. None waits longer than WAIT_MAX_MS. */
#include "cache/flights.h"

#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    WAIT_MAX_MS = SECOND_MS
};

struct flight {
    UT_hash_handle hh; /* its key is the leader's */
    bool has_started;
    bool is_listed;
    atomic_int references;
    sem_t finished;
    struct cached *_Atomic value;
};

struct flights {
    pthread_mutex_t lock;
    struct flight *newest;
    bool values_are_mutable;
};

struct flights *flights_open(bool values_are_mutable)
{
    struct flights *flights = allocate(sizeof *flights);

    pthread_mutex_init(&flights->lock, NULL);
    flights->values_are_mutable = values_are_mutable;
    return flights;
}

void flights_close(struct flights *flights)
{
    REQUIRE(!flights->newest);
    pthread_mutex_destroy(&flights->lock);
    free(flights);
}

static void unlist(struct flights *flights, struct flight *flight)
{
    if (flight->is_listed)
        HASH_DEL(flights->newest, flight);
    flight->is_listed = false;
}

static void release(struct flight *flight)
{
    if (--flight->references > 0)
        return;
    cached_release(flight->value);
    sem_destroy(&flight->finished);
    free(flight);
}

/* Unlocks the table. A reference to the flight's value, or NULL if it failed or is too slow. */
static struct cached *await_value(struct flights *flights, struct flight *flight)
{
    int64_t deadline_ms = monotonic_ms() + WAIT_MAX_MS;

    flight->references++;
    pthread_mutex_unlock(&flights->lock);
    semaphore_wait_until(&flight->finished, deadline_ms);

    struct cached *value = flight->value ? cached_retain(flight->value) : NULL;
    release(flight);
    return value;
}

/* Unlocks the table. */
static struct flight *lead(struct flights *flights, struct hashed_key key, struct flight *previous)
{
    struct flight *flight = allocate(sizeof *flight);

    flight->references = 1;
    flight->is_listed = true;
    sem_init(&flight->finished, 0, 0);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, flights->newest, key.bytes.data, key.bytes.size, key.hash,
                                flight);
    if (previous) {
        unlist(flights, previous);
        cached_release(await_value(flights, previous));
        pthread_mutex_lock(&flights->lock);
    }
    flight->has_started = true;
    pthread_mutex_unlock(&flights->lock);
    return flight;
}

struct cached *flights_join(struct flights *flights, struct hashed_key key, struct flight **led)
{
    struct flight *flight;

    *led = NULL;
    pthread_mutex_lock(&flights->lock);
    HASH_FIND_BYHASHVALUE(hh, flights->newest, key.bytes.data, key.bytes.size, key.hash, flight);
    if (flight && (!flight->has_started || !flights->values_are_mutable))
        return await_value(flights, flight);
    *led = lead(flights, key, flight);
    return NULL;
}

void flights_finish(struct flights *flights, struct flight *led, struct cached *value)
{
    if (!led)
        return;
    pthread_mutex_lock(&flights->lock);
    unlist(flights, led);
    pthread_mutex_unlock(&flights->lock);

    led->value = value ? cached_retain(value) : NULL;
    for (int waiters = led->references - 1; waiters > 0; waiters--)
        sem_post(&led->finished);
    release(led);
}
