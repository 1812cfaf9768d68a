#include "base/process.h"

#include "base/files.h"
#include "base/limits.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* The fields of /proc/self/stat, numbered as in proc(5). */
enum {
    STAT_COMMAND = 2,
    STAT_THREADS = 20,
    STAT_START_TICKS = 22,
    STAT_VIRTUAL_BYTES = 23,
    STAT_RESIDENT_PAGES = 24,
    STAT_FIELD_COUNT,
};

static void read_stat(int64_t fields[STAT_FIELD_COUNT])
{
    char space[4 * KIB];
    struct buffer stat = buffer_over(space, sizeof space);
    struct error error;
    if (file_read("/proc/self/stat", &stat, &error) != STATUS_OK)
        return;
    /* The command may hold spaces, but ends at the last parenthesis. */
    const char *next = strrchr(space, ')');
    for (int field = STAT_COMMAND + 1; next && field < STAT_FIELD_COUNT; field++)
        if ((next = strchr(next + 1, ' ')))
            fields[field] = strtoll(next, NULL, 10);
}

static int64_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    int64_t count = 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own
    for (const struct dirent *item; (item = readdir(folder));)
        count += item->d_name[0] != '.';
    closedir(folder);
    return count;
}

static double seconds_on(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

struct process_usage process_usage(void)
{
    int64_t stat[STAT_FIELD_COUNT] = {0};
    struct rlimit descriptors = {0};
    read_stat(stat);
    getrlimit(RLIMIT_NOFILE, &descriptors);
    int64_t booted_at = (int64_t)(seconds_on(CLOCK_REALTIME) - seconds_on(CLOCK_BOOTTIME));

    return (struct process_usage){
        .cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID),
        .started_at = booted_at + stat[STAT_START_TICKS] / sysconf(_SC_CLK_TCK),
        .resident_bytes = stat[STAT_RESIDENT_PAGES] * sysconf(_SC_PAGESIZE),
        .virtual_bytes = stat[STAT_VIRTUAL_BYTES],
        .threads = stat[STAT_THREADS],
        .open_descriptors = count_descriptors(),
        .max_descriptors = (int64_t)descriptors.rlim_cur,
    };
}

int64_t descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)MIN(limit.rlim_max, (rlim_t)INT32_MAX);
}

size_t pool_size_within_descriptor_limit(size_t wanted)
{
    const int64_t ample = 4096;
    int64_t limit = descriptor_limit();
    return limit >= ample ? wanted : MAX(1, wanted * limit / ample);
}
