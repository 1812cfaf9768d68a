/* 1. A rider either has a seat in its lane's epoll set, and then only the lane's driver runs it, or
 *    has a thread of its own. So no event outlives its rider, and no rider needs a lock.
 * 2. A turn that should have been brief can still wait, as for a cold disk or an issuer's keys. The
 *    watch then unseats that rider, leaves the thread to it, and starts a new driver, which goes on
 *    with the events that the old one had fetched. If that happens twice in one round of events,
 *    the rest of the round get threads at once, so that many stalls do not add up.
 * 3. Each thread that ends joins the one that ended before it, so at most one is left to join. */
#include "http/lanes.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/worker.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    EVENTS_AT_ONCE = 64,
    /* A turn is overdue after between one and two of these. */
    WATCH_PERIOD_MS = 5,
    /* Only the pages in use take memory. */
    STACK_BYTES = 512 * KIB,
};

struct lane {
    struct lanes *lanes;
    int poller;
    struct epoll_event events[EVENTS_AT_ONCE]; /* these four are the driver's */
    int event_count;
    int next_event;
    int handovers; /* in this round */

    pthread_mutex_t lock;
    struct rider *running; /* NULL between turns */
    uint64_t turns;
    uint64_t turns_watched;
};

struct lanes {
    const struct rider_type *type;
    int stop_event;
    struct worker *watch;
    atomic_bool is_watched;
    size_t added_count;

    pthread_attr_t thread_attributes;
    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    size_t thread_count;
    pthread_t last_ended;
    bool has_ended_one;

    size_t count;
    struct lane lanes[];
};

static bool start_thread(struct lanes *lanes, void *(*run)(void *), void *context)
{
    pthread_t thread;
    pthread_mutex_lock(&lanes->lock);
    bool is_started = pthread_create(&thread, &lanes->thread_attributes, run, context) == 0;
    lanes->thread_count += is_started;
    pthread_mutex_unlock(&lanes->lock);
    return is_started;
}

static void *end_thread(struct lanes *lanes)
{
    pthread_mutex_lock(&lanes->lock);
    pthread_t earlier = lanes->last_ended;
    bool has_earlier = lanes->has_ended_one;
    lanes->last_ended = pthread_self();
    lanes->has_ended_one = true;
    lanes->thread_count--;
    pthread_cond_signal(&lanes->thread_ended);
    pthread_mutex_unlock(&lanes->lock);
    if (has_earlier)
        pthread_join(earlier, NULL);
    return NULL;
}

static void unseat(struct rider *rider)
{
    epoll_ctl(rider->lane->poller, EPOLL_CTL_DEL, rider->descriptor, NULL);
}

/* The descriptor's present state counts as an event, so nothing is missed while it was away. The
 * lock orders this thread's work on the rider before the driver's. */
static void seat(struct rider *rider)
{
    struct lane *lane = rider->lane;
    struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = rider}};
    pthread_mutex_lock(&lane->lock);
    bool is_seated = epoll_ctl(lane->poller, EPOLL_CTL_ADD, rider->descriptor, &event) == 0;
    pthread_mutex_unlock(&lane->lock);
    if (!is_seated)
        lane->lanes->type->end(rider);
}

static void *stay_with(struct rider *rider, enum need need)
{
    struct lanes *lanes = rider->lane->lanes;
    pthread_setname_np(pthread_self(), "connection");
    while (need == NEED_THREAD)
        need = lanes->type->run_alone(rider);
    if (need == NEED_EVENT)
        seat(rider);
    else
        lanes->type->end(rider);
    return end_thread(lanes);
}

static void *run_alone(void *rider)
{
    return stay_with(rider, NEED_THREAD);
}

/* NULL when it is time to stop. */
static struct rider *next_rider(struct lane *lane)
{
    while (lane->next_event >= lane->event_count) {
        /* Lanes that share a core alternate by rounds, which are shorter than time slices. */
        sched_yield();
        lane->event_count = epoll_wait(lane->poller, lane->events, EVENTS_AT_ONCE, -1);
        lane->next_event = lane->handovers = 0;
    }
    return lane->events[lane->next_event++].data.ptr;
}

static void begin_turn(struct lane *lane, struct rider *rider)
{
    pthread_mutex_lock(&lane->lock);
    lane->running = rider;
    lane->turns++;
    pthread_mutex_unlock(&lane->lock);
    if (!lane->lanes->is_watched && !atomic_exchange(&lane->lanes->is_watched, true))
        worker_wake(lane->lanes->watch);
}

/* False if this thread is no longer the lane's driver. */
static bool end_turn(struct lane *lane, const struct rider *rider)
{
    pthread_mutex_lock(&lane->lock);
    bool is_driver = lane->running == rider;
    if (is_driver)
        lane->running = NULL;
    pthread_mutex_unlock(&lane->lock);
    return is_driver;
}

static void send_off(struct rider *rider, enum need need)
{
    struct lanes *lanes = rider->lane->lanes;
    unseat(rider);
    if (need == NEED_END || !start_thread(lanes, run_alone, rider))
        lanes->type->end(rider);
}

static void *drive(void *context)
{
    struct lane *lane = context;
    struct lanes *lanes = lane->lanes;
    pthread_setname_np(pthread_self(), "lane");
    /* The watch holds this until it has handed the lane over. */
    pthread_mutex_lock(&lane->lock);
    pthread_mutex_unlock(&lane->lock);
    lane->handovers++;

    for (struct rider *rider; (rider = next_rider(lane));) {
        if (lane->handovers > 1) {
            send_off(rider, NEED_THREAD);
            continue;
        }
        begin_turn(lane, rider);
        enum need need = lanes->type->take_turn(rider);
        if (!end_turn(lane, rider))
            return stay_with(rider, need);
        if (need != NEED_EVENT)
            send_off(rider, need);
    }
    return end_thread(lanes);
}

/* Returns whether the lane has been at work since the last look. */
static bool relieve_if_stuck(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    bool has_moved = lane->turns != lane->turns_watched;
    bool is_at_work = has_moved || lane->running;
    if (lane->running && !has_moved && start_thread(lane->lanes, drive, lane)) {
        unseat(lane->running);
        lane->running = NULL;
    }
    lane->turns_watched = lane->turns;
    pthread_mutex_unlock(&lane->lock);
    return is_at_work;
}

static bool look_at_lanes(struct lanes *lanes)
{
    bool is_at_work = false;
    for (size_t index = 0; index < lanes->count; index++)
        is_at_work |= relieve_if_stuck(&lanes->lanes[index]);
    return is_at_work;
}

/* Sleeps while the lanes do. A turn that begins after the last look finds the flag down. */
static bool watch(void *context)
{
    struct lanes *lanes = context;
    sleep_ms(WATCH_PERIOD_MS);
    if (look_at_lanes(lanes))
        return true;
    lanes->is_watched = false;
    return look_at_lanes(lanes);
}

static bool open_lane(struct lanes *lanes, struct lane *lane)
{
    lane->lanes = lanes;
    lane->poller = epoll_create1(EPOLL_CLOEXEC);
    pthread_mutex_init(&lane->lock, NULL);
    return epoll_ctl(lane->poller, EPOLL_CTL_ADD, lanes->stop_event,
                     &(struct epoll_event){EPOLLIN, {.ptr = NULL}}) == 0 &&
           start_thread(lanes, drive, lane);
}

enum status lanes_open(size_t count, const struct rider_type *type, struct lanes **lanes,
                       struct error *error)
{
    struct lanes *opened = allocate(sizeof *opened + count * sizeof opened->lanes[0]);
    opened->type = type;
    opened->stop_event = eventfd(0, EFD_CLOEXEC);
    pthread_attr_init(&opened->thread_attributes);
    pthread_attr_setstacksize(&opened->thread_attributes, STACK_BYTES);
    pthread_mutex_init(&opened->lock, NULL);
    pthread_cond_init(&opened->thread_ended, NULL);

    while (opened->count < count) {
        if (!open_lane(opened, &opened->lanes[opened->count++])) {
            enum status status = fail_with_errno(error, "start", "a thread for connections");
            lanes_close(opened);
            return status;
        }
    }
    opened->watch = worker_start("lane watch", watch, opened, HOUR_MS);
    *lanes = opened;
    return STATUS_OK;
}

void lanes_add(struct lanes *lanes, struct rider *rider)
{
    rider->lane = &lanes->lanes[lanes->added_count++ % lanes->count];
    seat(rider);
}

void lanes_close(struct lanes *lanes)
{
    if (!lanes)
        return;
    eventfd_write(lanes->stop_event, 1);
    pthread_mutex_lock(&lanes->lock);
    while (lanes->thread_count > 0)
        pthread_cond_wait(&lanes->thread_ended, &lanes->lock);
    pthread_mutex_unlock(&lanes->lock);
    if (lanes->has_ended_one)
        pthread_join(lanes->last_ended, NULL);
    worker_stop(lanes->watch);

    for (size_t index = 0; index < lanes->count; index++) {
        close(lanes->lanes[index].poller);
        pthread_mutex_destroy(&lanes->lanes[index].lock);
    }
    close(lanes->stop_event);
    pthread_cond_destroy(&lanes->thread_ended);
    pthread_mutex_destroy(&lanes->lock);
    pthread_attr_destroy(&lanes->thread_attributes);
    free(lanes);
}
