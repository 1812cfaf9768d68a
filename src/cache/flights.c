/* The table lists each key's newest flight. One that is still boarding has not begun its read, so
 * anybody may join it; one that has left may be joined only for an immutable value. Whoever comes
 * too late for a mutable one leads the next, which boards until the one before it lands.
 *
 * Nobody waits longer than PATIENCE_MS for another thread. The lock guards the table and
 * boarding. A waiter wakes without it, or a landing would set them all queueing for it. */
#include "cache/flights.h"

#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    PATIENCE_MS = SECOND_MS
};

struct flight {
    UT_hash_handle hh; /* its key is the leader's */
    bool has_left;
    bool is_listed;
    atomic_int references;
    sem_t landed;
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

static void leave(struct flight *flight)
{
    if (--flight->references > 0)
        return;
    cached_release(flight->value);
    sem_destroy(&flight->landed);
    free(flight);
}

/* Gives up the lock. A reference to the flight's value, or NULL if it failed or is too slow. */
static struct cached *await_landing(struct flights *flights, struct flight *flight)
{
    int64_t deadline_ms = monotonic_ms() + PATIENCE_MS;

    flight->references++;
    pthread_mutex_unlock(&flights->lock);
    semaphore_wait_until(&flight->landed, deadline_ms);

    struct cached *value = flight->value ? cached_retain(flight->value) : NULL;
    leave(flight);
    return value;
}

/* Gives up the lock. */
static struct flight *lead(struct flights *flights, struct hashed_key key, struct flight *previous)
{
    struct flight *flight = allocate(sizeof *flight);

    flight->references = 1;
    flight->is_listed = true;
    sem_init(&flight->landed, 0, 0);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, flights->newest, key.bytes.data, key.bytes.size, key.hash,
                                flight);
    if (previous) {
        unlist(flights, previous);
        cached_release(await_landing(flights, previous));
        pthread_mutex_lock(&flights->lock);
    }
    flight->has_left = true;
    pthread_mutex_unlock(&flights->lock);
    return flight;
}

struct cached *flights_join(struct flights *flights, struct hashed_key key, struct flight **led)
{
    struct flight *flight;

    *led = NULL;
    pthread_mutex_lock(&flights->lock);
    HASH_FIND_BYHASHVALUE(hh, flights->newest, key.bytes.data, key.bytes.size, key.hash, flight);
    if (flight && (!flight->has_left || !flights->values_are_mutable))
        return await_landing(flights, flight);
    *led = lead(flights, key, flight);
    return NULL;
}

void flights_land(struct flights *flights, struct flight *led, struct cached *value)
{
    if (!led)
        return;
    pthread_mutex_lock(&flights->lock);
    unlist(flights, led);
    pthread_mutex_unlock(&flights->lock);

    led->value = value ? cached_retain(value) : NULL;
    for (int waiters = led->references - 1; waiters > 0; waiters--)
        sem_post(&led->landed);
    leave(led);
}
