/* Lanes, with riders that stall until the test lets them go. */
#include "base/clock.h"
#include "base/limits.h"
#include "http/lanes.h"
#include "support/fixture.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    RIDERS = 200,
    PATIENCE_MS = 60 * SECOND_MS,
};

struct tally {
    atomic_int turns, stalled, ended;
    atomic_bool may_go;
};

struct staller {
    struct rider rider;
    struct tally *tally;
};

static struct tally *tally_of(struct rider *rider)
{
    return ((struct staller *)rider)->tally;
}

static enum need stall(struct rider *rider)
{
    struct tally *tally = tally_of(rider);
    tally->stalled++;
    while (!tally->may_go)
        sleep_ms(10);
    return NEED_END;
}

static enum need stall_in_turn(struct rider *rider)
{
    tally_of(rider)->turns++;
    return stall(rider);
}

static void end(struct rider *rider)
{
    close(rider->descriptor);
    tally_of(rider)->ended++;
}

static void wait_for_all(const atomic_int *count)
{
    for (int64_t deadline = monotonic_ms() + PATIENCE_MS; *count < RIDERS; sleep_ms(1))
        assert_true(monotonic_ms() < deadline);
}

static void when_all_stall_the_lane_waits_for_few_of_them(void **state)
{
    (void)state;
    static const struct rider_type type = {stall_in_turn, stall, end};
    struct lanes *lanes;
    struct error error;
    assert_ok(lanes_open(1, &type, &lanes, &error), &error);

    struct tally tally = {0};
    struct staller stallers[RIDERS];
    int signal = eventfd(0, 0);
    for (size_t index = 0; index < RIDERS; index++) {
        stallers[index] = (struct staller){{.descriptor = dup(signal)}, &tally};
        lanes_add(lanes, &stallers[index].rider);
    }
    eventfd_write(signal, 1);
    wait_for_all(&tally.stalled);
    tally.may_go = true;
    wait_for_all(&tally.ended);
    lanes_close(lanes);
    close(signal);
    assert_in_range(tally.turns, 1, RIDERS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(when_all_stall_the_lane_waits_for_few_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
