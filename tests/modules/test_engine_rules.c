/* The rules file: its mistakes, when a change counts, budgets and retention. */
#include "base/files.h"
#include "base/text.h"
#include "catalog/partition_walk.h"
#include "engine/rules/budgets.h"
#include "engine/rules/rules_file.h"
#include "support/site.h"

#include <limits.h>

static void write_rules(struct site *site, const char *yaml)
{
    assert_site(site,
                file_replace(site->settings->rules_file, bytes_of_text(yaml), 0600, &site->error),
                STATUS_OK);
}

static void start_with(struct site *site, const char *yaml)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/rules.yaml", site->settings->data_dir);
    assert_site(site, settings_set(site->settings, SETTING_RULES_FILE, path, &site->error),
                STATUS_OK);
    write_rules(site, yaml);
    site_restart(site);
}

static void each_mistake_is_named_with_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf\r\n", "line 1: the file is empty"},
        {"allow: []\nretention:\n- ref:\u00a0a\n  prefix: b",
         "line 4: mapping values are not allowed in this context, perhaps because the file has a no-break"},
        {"alow: [a/*]", "line 1: expected allow:, repositories: or retention: here, not 'alow'"},
        {"allow: [a/*]\r\nallow: [b/*]\r\n", "line 2: allow is given twice"},
        {"allow: [a/*]\n---\nallow: [b/*]\n", "line 3: allow is given twice"},
        {"allow:\n\t- a/*", "line 2: found character that cannot start any token, such as a tab"},
        {"allow: [a/*]\n# caf\xe9\n", "line 2: "},
        {"allow:\n  [[[[[[[[[[[[[[[[[[[[", "line 2: it is nested more than 16 deep"},
        {"allow: [my-org]", "line 1: allow: 'my-org' is not owner/*"},
        {"repositories:\n- match: a/b\n  budget: 500", "line 3: budget: '500' needs a unit"},
        {"repositories:\n- match: a/b\n", "line 2: each of the repositories needs a match and"},
        {"repositories:\n- {match: a/b, budget: 1G}\n- {match: A/b, budget: 2G}",
         "line 3: A/b has a budget already"},
        {"retention:\n- match: actor=me\n  keep-newest: 1", "line 2: match: 'actor=me' is not"},
        {"retention:\n- prefix:\n  keep-newest: 1", "line 2: prefix needs one value"},
        {"retention:\n- prefix: [a, b]\n  keep-newest: 1", "line 2: prefix needs one value"},
        {"retention:\n- prefix: a-*\n  keep-newest: 1", "line 2: prefix: write how the keys start"},
        {"retention:\n- ref: main\n- unused-for: 1d", "line 2: a retention rule needs"},
        {"retention:\n- keep-newest: 0", "line 2: keep-newest: '0' is not"},
        {"retention:\n- unused-for: 3M", "line 2: unused-for: '3M' is unclear"},
    };
    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct rules rules;
        struct error error;
        assert_int_equal(rules_parse(bytes_of_text(cases[index][0]), &rules, &error),
                         STATUS_INVALID);
        rules_free(&rules);
        error.message[strlen(cases[index][1])] = '\0';
        assert_string_equal(error.message, cases[index][1]);
    }
}

static void names_that_would_take_libyaml_seconds_are_refused(void **state)
{
    static const char *const lines[][2] = {{"- &a", " x"}, {"%TAG !a", "! x"}};
    (void)state;
    for (size_t index = 0; index < COUNT_OF(lines); index++) {
        struct buffer yaml = buffer_with_limit(RULES_MAX_BYTES);
        struct rules rules;
        struct error error;
        for (int number = 0; number < 1000; number++)
            buffer_format(&yaml, "%s%d%s\n", lines[index][0], number, lines[index][1]);
        assert_int_equal(rules_parse(buffer_bytes(&yaml), &rules, &error), STATUS_INVALID);
        assert_string_equal(error.message,
                            "line 257: the file defines more than 256 anchors or tags");
        rules_free(&rules);
        buffer_free(&yaml);
    }
}

static void a_file_counts_only_once_it_has_stopped_changing(void **state)
{
    struct site *site = *state;
    start_with(site, "repositories: [{match: 1, budget: 1GiB}]");
    write_rules(site, "repositories:\n- match: 1\n  budget: 2K");
    site_run(site, TASK_WATCH_RULES);
    site_advance(site, RULES_SETTLE_MS - 1);
    write_rules(site, "repositories:\n- match: 1\n  budget: 2KiB");
    site_run(site, TASK_WATCH_RULES);
    assert_int_equal(repository_budget(site->engine, "1"), GIB);

    site_assert_edge(site, RULES_SETTLE_MS, TASK_WATCH_RULES);
    assert_int_equal(repository_budget(site->engine, "1"), 2 * KIB);
    assert_int_equal(repository_budget(site->engine, "2"), 0);
}

static void a_name_with_no_id_yet_costs_no_repository_its_budget(void **state)
{
    struct site *site = *state;
    start_with(site, "repositories: [{match: '*', budget: 1GiB}, {match: a/big, budget: 9GiB}]");
    assert_int_equal(repository_budget(site->engine, "1"), 9 * GIB);
    /* The server's own tokens go by name, so there is no doubt about theirs. */
    assert_int_equal(repository_budget(site->engine, "A/big"), 9 * GIB);
    assert_int_equal(repository_budget(site->engine, "a/bigger"), GIB);
}

static void save_on(struct site *site, const char *ref, const char *key)
{
    site->job.scopes[0].name = ref;
    site_save(site, key, 10, 1);
}

static bool is_on(struct site *site, const char *ref, const char *key)
{
    site->job.scopes[0].name = ref;
    return site_has(site, key);
}

static void keep_newest_counts_in_each_ref_across_pages(void **state)
{
    struct site *site = *state;
    char key[16];
    site_store_compactly(site);
    start_with(site, "retention: [{prefix: c-, keep-newest: 2, ref: 'v*'}]");
    for (int number = 0; number < WALK_PAGE_ENTRIES + 10; number++) {
        text_format(key, sizeof key, "%s-%d", number % 100 == 0 ? "c" : "other", number);
        save_on(site, "refs/heads/v1", key);
        if (number % 100 == 0) {
            save_on(site, "refs/heads/v2", key);
            save_on(site, "refs/heads/main", key);
        }
    }
    assert_int_equal(site_run(site, TASK_APPLY_RETENTION), 2);
    assert_false(is_on(site, "refs/heads/v1", "c-0") || is_on(site, "refs/heads/v2", "c-0"));
}

static void unused_for_spares_what_was_hit_and_what_keep_newest_keeps(void **state)
{
    struct site *site = *state;
    start_with(site, "retention:\n- {ref: refs/pull/*, unused-for: 5m}\n"
                     "- {ref: main, unused-for: 5m, keep-newest: 1}");
    save_on(site, "refs/heads/main", "old");
    save_on(site, "refs/heads/main", "newest");
    save_on(site, "refs/pull/1/merge", "unused");
    save_on(site, "refs/pull/1/merge", "hit");
    site_advance(site, 5 * MINUTE_MS - 1);
    assert_int_equal(site_run(site, TASK_APPLY_RETENTION), 0);

    site_advance(site, 2 * MINUTE_MS);
    assert_site(site, site_lookup(site, "hit", &(struct hit){0}), STATUS_OK);
    assert_int_equal(site_run(site, TASK_APPLY_RETENTION), 2);
    assert_true(is_on(site, "refs/pull/1/merge", "hit") &&
                is_on(site, "refs/heads/main", "newest"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named_with_its_line),
        cmocka_unit_test(names_that_would_take_libyaml_seconds_are_refused),
        site_test(a_file_counts_only_once_it_has_stopped_changing),
        site_test(a_name_with_no_id_yet_costs_no_repository_its_budget),
        site_test(keep_newest_counts_in_each_ref_across_pages),
        site_test(unused_for_spares_what_was_hit_and_what_keep_newest_keeps),
    };
    return run_on_each_database(tests);
}
