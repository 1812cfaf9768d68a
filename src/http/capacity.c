#include "http/capacity.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"

#include <linux/limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    DEFAULT_CONNECTIONS = 8192,
    /* libmicrohttpd's pool, a download's buffer, and a thread's stack and kernel memory. */
    BYTES_PER_CONNECTION = 448 * KIB,
    /* Its socket, and the two files of a copy from one payload to another. */
    DESCRIPTORS_PER_CONNECTION = 3,
    /* For workers, pools and the management port. */
    RESERVED_THREADS = 256,
};

/* A file that is missing, or says "max", sets no limit. */
static int64_t read_limit(const char *path)
{
    struct buffer text = buffer_with_limit(64);
    struct error ignored;
    int64_t limit;
    if (file_read(path, &text, &ignored) != STATUS_OK || text.size == 0 ||
        !parse_count(text_trim(text.data), &limit))
        limit = INT64_MAX;
    buffer_free(&text);
    return limit;
}

/* The least value that the file `name` has in a cgroup and those above it. A container may see only
 * its own, at the root. */
static int64_t cgroup_limit(const char *root, const char *cgroup, const char *name)
{
    int64_t least = INT64_MAX;
    for (int length = (int)strlen(cgroup); length >= 0; length--) {
        char path[PATH_MAX];
        if ((cgroup[length] == '/' || !cgroup[length]) &&
            text_format(path, sizeof path, "%s%.*s/%s", root, length, cgroup, name)) {
            int64_t limit = read_limit(path);
            least = MIN(least, limit);
        }
    }
    return least;
}

static int64_t raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    return (int64_t)MIN(limit.rlim_cur, (rlim_t)INT64_MAX);
}

static void tighten(struct process_limits *limits, const char *root, const char *controller,
                    const char *cgroup)
{
    static const struct {
        const char *controller; /* version 2 names none */
        const char *name;
        bool is_memory;
    } files[] = {
        {"", "memory.max", true},
        {"", "pids.max", false},
        {"memory", "memory.limit_in_bytes", true},
        {"pids", "pids.max", false},
    };
    char mount[PATH_MAX];
    text_format(mount, sizeof mount, "%s/%s", root, controller);
    for (size_t index = 0; index < COUNT_OF(files); index++) {
        if (strcmp(files[index].controller, controller) == 0) {
            int64_t *least = files[index].is_memory ? &limits->memory_bytes : &limits->threads;
            int64_t limit = cgroup_limit(mount, cgroup, files[index].name);
            *least = MIN(*least, limit);
        }
    }
}

struct process_limits cgroup_limits(const char *root, const char *membership)
{
    struct process_limits limits = {INT64_MAX, INT64_MAX, INT64_MAX};
    char *lines = duplicate_text(membership);
    for (char *rest = lines; rest;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *controller = strsep(&line, ":");
        if (line)
            tighten(&limits, root, controller, line);
    }
    free(lines);
    return limits;
}

struct process_limits process_limits_claim(void)
{
    struct buffer membership = buffer_with_limit(64 * KIB);
    struct error ignored;
    bool is_known = file_read("/proc/self/cgroup", &membership, &ignored) == STATUS_OK;
    struct process_limits limits =
        cgroup_limits("/sys/fs/cgroup", is_known ? buffer_text(&membership) : "0::/");
    limits.descriptors = raise_descriptor_limit();
    buffer_free(&membership);
    return limits;
}

/* A small total is split evenly. */
static int64_t left_after(int64_t reserved, int64_t total)
{
    return total - MIN(reserved, total / 2);
}

int64_t connections_within(struct process_limits limits, int64_t wanted)
{
    int64_t by_memory = limits.memory_bytes / 2 / BYTES_PER_CONNECTION;
    int64_t by_threads = left_after(RESERVED_THREADS, limits.threads);
    int64_t reserved = POOL_DESCRIPTORS + limits.descriptors / READ_AHEAD_SHARE;
    int64_t by_descriptors = left_after(reserved, limits.descriptors) / DESCRIPTORS_PER_CONNECTION;

    if (wanted == 0)
        wanted = MIN(DEFAULT_CONNECTIONS, MIN(by_memory, by_threads));
    return MAX(1, MIN(wanted, by_descriptors));
}
