/* The load generator of the benchmark. Run it with no arguments for its usage. */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "front.h"
#include "load.h"
#include "protocol.h"

static void print_report(const struct plan *plan, const struct tally *tally, uint64_t elapsed)
{
    double seconds = (double)elapsed / 1e6;
    double operations = (double)tally->operations.count;
    printf("{\"operations\": %.0f, \"cut_short\": %" PRIu64 ", \"seconds\": %.6f, ", operations,
           tally->cut_short, seconds);
    printf("\"operations_a_second\": %.3f, \"mebibytes_a_second\": %.3f, ", operations / seconds,
           (double)tally->payload_bytes / (1024 * 1024) / seconds);
    printf("\"p50_ms\": %.3f, \"p99_ms\": %.3f, ",
           (double)histogram_percentile(&tally->operations, 50) / 1e3,
           (double)histogram_percentile(&tally->operations, 99) / 1e3);
    printf("\"generator_cpu_seconds\": %.3f, \"mean_step_ms\": {",
           (double)clock() / CLOCKS_PER_SEC);
    for (size_t position = 0; position < plan->step_count; position++) {
        enum step step = plan->steps[position];
        printf("%s\"%s\": %.3f", position > 0 ? ", " : "", protocol_step_name(step),
               (double)tally->step_microseconds[step] / 1e3 / operations);
    }
    printf("}}\n");
}

static _Noreturn void run_front(char **arguments)
{
    uint64_t port = plan_number("the port", arguments[0]);
    uint64_t delay = plan_number("the delay", arguments[1]);
    uint64_t rate = plan_number("the rate", arguments[2]);
    if (port > UINT16_MAX || rate == 0)
        errx(EXIT_USAGE, "the port must be under 65536, and the rate at least 1");
    front_run((struct front_settings){(uint16_t)port, delay, rate});
}

int main(int count, char **arguments)
{
    (void)signal(SIGPIPE, SIG_IGN);
    if (count == 5 && strcmp(arguments[1], "front") == 0)
        run_front(arguments + 2);

    struct plan plan = plan_parse(count, arguments);
    struct tally tally = {0};
    uint64_t elapsed = load_run(&plan, &tally);
    if (tally.operations.count == 0)
        errx(EXIT_FAILURE, "no operation was started");
    print_report(&plan, &tally, elapsed);
    return EXIT_SUCCESS;
}
