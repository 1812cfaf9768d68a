#include "base/clock.h"

#include "base/status.h"

#include <errno.h>
#include <time.h>

static int64_t read_us(clockid_t source)
{
    struct timespec now;
    clock_gettime(source, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now(const struct clock *clock)
{
    int64_t stepped_ms = clock->stepped_ms;
    return stepped_ms ? stepped_ms : read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady(const struct clock *clock)
{
    return clock_is_stepped(clock) ? clock->advanced_ms : monotonic_ms();
}

bool clock_is_stepped(const struct clock *clock)
{
    return clock->stepped_ms != 0;
}

void clock_set(struct clock *clock, int64_t milliseconds)
{
    REQUIRE(milliseconds > 0);
    clock->stepped_ms = milliseconds;
}

void clock_advance(struct clock *clock, int64_t milliseconds)
{
    REQUIRE(clock_is_stepped(clock));
    clock->stepped_ms += milliseconds;
    clock->advanced_ms += milliseconds;
}

int64_t monotonic_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t monotonic_ms(void)
{
    return monotonic_us() / 1000;
}

static struct timespec timespec_of(int64_t milliseconds)
{
    return (struct timespec){milliseconds / SECOND_MS, milliseconds % SECOND_MS * 1000000};
}

void sleep_ms(int64_t milliseconds)
{
    struct timespec left = timespec_of(milliseconds);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms)
{
    struct timespec deadline = timespec_of(deadline_ms);
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}

void semaphore_wait_until(sem_t *semaphore, int64_t deadline_ms)
{
    struct timespec deadline = timespec_of(deadline_ms);
    while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) != 0 && errno == EINTR) {
    }
}
