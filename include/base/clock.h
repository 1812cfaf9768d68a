/* Time is passed in. Rules (leases, holds, expiry) read a clock that a test can step; waits for
 * other threads and peers use the monotonic one, which always runs. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* A zeroed clock is the system's. */
struct clock {
    _Atomic int64_t stepped_ms;
    _Atomic int64_t advanced_ms;
};

/* Milliseconds since the epoch. */
int64_t clock_now(const struct clock *clock);
/* For durations: it never jumps, and means nothing to another process. */
int64_t clock_steady(const struct clock *clock);
bool clock_is_stepped(const struct clock *clock);
/* Makes the clock jump to this time and stop. Only clock_advance lets time pass afterwards. */
void clock_set(struct clock *clock, int64_t milliseconds);
void clock_advance(struct clock *clock, int64_t milliseconds);

int64_t monotonic_us(void);
int64_t monotonic_ms(void);
void sleep_ms(int64_t milliseconds);

/* A condition whose deadlines are in monotonic_ms. The wait is false once its deadline is past. */
void condition_init(pthread_cond_t *condition);
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms);
/* Takes the semaphore, or gives up at a deadline in monotonic_ms. */
void semaphore_wait_until(sem_t *semaphore, int64_t deadline_ms);
