#include "http/capacity.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"

#include <linux/limits.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    DEFAULT_CONNECTIONS = 8192,
    /* libmicrohttpd's pool, the stack in use, and what the kernel keeps for a thread. */
    BYTES_PER_CONNECTION = 192 * KIB,
    /* Its socket, and a file in transfer. */
    DESCRIPTORS_PER_CONNECTION = 2,
    /* For workers, pools and the management port. */
    RESERVED_THREADS = 256,
    RESERVED_DESCRIPTORS = 512,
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

int64_t cgroup_limit(const char *root, const char *cgroup, const char *name)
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

struct allowance allowance_claim(void)
{
    struct buffer membership = buffer_with_limit(64 * KIB);
    struct error ignored;
    char *line = NULL;
    if (file_read("/proc/self/cgroup", &membership, &ignored) == STATUS_OK && membership.size > 0)
        line = strstr(membership.data, "0::/");
    const char *cgroup = line ? text_trim(line + strlen("0::")) : "";

    struct allowance allowance = {
        .memory_bytes = cgroup_limit("/sys/fs/cgroup", cgroup, "memory.max"),
        .threads = cgroup_limit("/sys/fs/cgroup", cgroup, "pids.max"),
        .descriptors = raise_descriptor_limit(),
    };
    buffer_free(&membership);
    return allowance;
}

/* A small total is split evenly. */
static int64_t left_after(int64_t reserved, int64_t total)
{
    return total - MIN(reserved, total / 2);
}

int64_t connections_within(struct allowance allowance, int64_t wanted)
{
    int64_t by_memory = allowance.memory_bytes / 2 / BYTES_PER_CONNECTION;
    int64_t by_threads = left_after(RESERVED_THREADS, allowance.threads);
    int64_t by_descriptors =
        left_after(RESERVED_DESCRIPTORS, allowance.descriptors) / DESCRIPTORS_PER_CONNECTION;

    if (wanted == 0)
        wanted = MIN(DEFAULT_CONNECTIONS, MIN(by_memory, by_threads));
    return MAX(1, MIN(wanted, by_descriptors));
}
