#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "http/capacity.h"
#include "support/fixture.h"

#define NONE INT64_MAX

static void the_tightest_limit_decides_how_many_connect(void **state)
{
    (void)state;
    assert_int_equal(connections_within((struct process_limits){NONE, NONE, NONE}, 0), 8192);
    assert_int_equal(connections_within((struct process_limits){384 * MIB, NONE, NONE}, 0), 438);
    assert_int_equal(connections_within((struct process_limits){NONE, 1024, NONE}, 0), 768);
    assert_int_equal(connections_within((struct process_limits){NONE, NONE, 4096}, 0), 682);
    assert_int_equal(connections_within((struct process_limits){NONE, NONE, 512}, 0), 85);
    assert_int_equal(connections_within((struct process_limits){0, 0, 0}, 0), 1);
}

static void a_given_number_yields_only_to_the_descriptor_limit(void **state)
{
    (void)state;
    assert_int_equal(connections_within((struct process_limits){MIB, 10, NONE}, 20000), 20000);
    assert_int_equal(connections_within((struct process_limits){NONE, NONE, 4096}, 20000), 682);
}

static void write_limit(struct fixture *fixture, const char *cgroup, const char *name,
                        const char *value)
{
    char path[512];
    text_format(path, sizeof path, "%s%s", fixture->folder, cgroup);
    assert_ok(folders_make(path, &fixture->error), &fixture->error);
    text_format(path, sizeof path, "%s%s/%s", fixture->folder, cgroup, name);
    assert_ok(file_replace(path, bytes_of_text(value), 0600, &fixture->error), &fixture->error);
}

static void a_cgroup_is_bound_by_those_above_it(void **state)
{
    struct fixture *fixture = *state;
    write_limit(fixture, "", "pids.max", "900\n");
    write_limit(fixture, "/slice", "pids.max", "500\n");
    write_limit(fixture, "/slice/unit", "pids.max", "max\n");
    write_limit(fixture, "/slice/unit", "memory.max", "4096\n");

    struct process_limits unit = cgroup_limits(fixture->folder, "0::/slice/unit\n");
    assert_int_equal(unit.threads, 500);
    assert_int_equal(unit.memory_bytes, 4096);
    struct process_limits root = cgroup_limits(fixture->folder, "0::/\n");
    assert_int_equal(root.threads, 900);
    assert_int_equal(root.memory_bytes, NONE);
}

static void version_1_limits_count_too_even_where_a_container_sees_only_its_own(void **state)
{
    struct fixture *fixture = *state;
    write_limit(fixture, "/memory", "memory.limit_in_bytes", "8192\n");
    write_limit(fixture, "/pids/unit", "pids.max", "300\n");
    struct process_limits limits = cgroup_limits(
        fixture->folder, "9:name=systemd:/\n8:pids:/unit\n4:memory:/docker/a:b\n0::/\n");
    assert_int_equal(limits.threads, 300);
    assert_int_equal(limits.memory_bytes, 8192);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_limit_decides_how_many_connect),
        cmocka_unit_test(a_given_number_yields_only_to_the_descriptor_limit),
        FIXTURE_TEST(a_cgroup_is_bound_by_those_above_it),
        FIXTURE_TEST(version_1_limits_count_too_even_where_a_container_sees_only_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
