/* Listing and purging, against a plain model. There are enough entries that a filter may lead to
 * few or to many, so every index is used. */
#include "base/memory.h"
#include "base/text.h"
#include "catalog/partition.h"
#include "engine/management.h"
#include "support/dice.h"
#include "support/site.h"

#include <stdlib.h>

#define INSERT_ENTRIES                                                                   \
    "INSERT INTO cached_entries (location, shelf, key, repository, scope, version, job," \
    " repository_name, run, workflow, actor, client)"

enum {
    ENTRIES = 44000,
    PAGE = 7,
    ROUNDS = 80,
};

/* Its id is also the time of its save. One that is not live is a held location. */
struct row {
    int64_t id;
    int64_t size;
    int64_t hits;
    int64_t recency;
    bool is_live;
    const char *repository;
    const char *run;
    const char *scope;
    char key[16];
};

static void insert_each(struct session *session, const char *sql, const struct row *rows)
{
    for (const struct row *row = rows; row < rows + ENTRIES; row++) {
        const struct partition partition = partition_of(row->repository, row->scope, "version");
        sql_write(session, sql, INTEGER(row->id), INTEGER(row->size), INTEGER(row->hits),
                  INTEGER(row->recency), TEXT(row->repository), TEXT(row->run),
                  BYTES(bytes_of_text(row->key)), TEXT(row->scope), BYTES(BYTES_OF(partition)),
                  INTEGER(row->is_live));
    }
}

static enum status insert_rows(struct session *session, void *rows)
{
    insert_each(
        session,
        "INSERT INTO cached_locations (number, id, size, object, created_at, part_count, reap_at)"
        " VALUES ($1, $7, $2, 0, $1, 1, CASE WHEN $10 = 0 THEN {now} + 60000 END)",
        rows);
    insert_each(session,
                "INSERT INTO cached_accesses (location, recency, accessed_at, hits)"
                " VALUES ($1, $4, $10, $3)",
                rows);
    insert_each(session,
                INSERT_ENTRIES " SELECT $1, $9, $7, $5, $8, 'version', $7, '', $6,"
                               " '', '', '' WHERE $10 = 1",
                rows);
    sql_run_bare(session, "INSERT INTO cached_repositories (id, bytes, entries)"
                          " SELECT repository, sum(size), count(*)"
                          " FROM cached_entries, cached_locations WHERE number = location"
                          " GROUP BY repository");
    return STATUS_OK;
}

/* One scope is of a short stretch of time, and another is thinly spread. */
static const char *scope_at(int index, struct dice *dice)
{
    if (index > ENTRIES / 3 && index < ENTRIES / 2 && roll(dice, 2) == 0)
        return "brief";
    return roll(dice, 30) == 0 ? "thin" : "main";
}

static struct row *populate(struct site *site, struct dice *dice)
{
    struct row *rows = reallocate(NULL, ENTRIES, sizeof *rows);
    for (int index = 0; index < ENTRIES; index++) {
        struct row *row = &rows[index];
        row->id = index + 1;
        row->size = roll(dice, 500);
        row->hits = roll(dice, 1000) == 0 ? roll(dice, 500) : 0; /* so that pages end in ties */
        row->recency = 1 + roll(dice, ENTRIES);
        row->is_live = roll(dice, 30) != 0;
        row->repository = roll(dice, 30) == 0 ? "small" : "large";
        row->run = roll(dice, 30) == 0 ? "rare" : "common";
        row->scope = scope_at(index, dice);
        text_format(row->key, sizeof row->key, "key-%d", index);
    }
    assert_site(site, catalog_run(site->catalog, WORK_WRITE, insert_rows, rows, &site->error),
                STATUS_OK);
    return rows;
}

static const char *pick_text(struct dice *dice, const char *one, const char *other)
{
    return (const char *[]){one, other, NULL, NULL, NULL}[roll(dice, 5)];
}

static int64_t pick_number(struct dice *dice)
{
    return roll(dice, 5) == 0 ? 1 + roll(dice, ENTRIES) : 0;
}

static struct entry_filter pick_filter(struct dice *dice)
{
    struct entry_filter filter = {.prefix = pick_text(dice, "key-", "key-10")};
    filter.repository = pick_text(dice, "large", "small");
    filter.run = pick_text(dice, "common", "rare");
    filter.scope = roll(dice, 2) ? pick_text(dice, "main", "brief") : NULL;
    filter.scope_pattern =
        roll(dice, 2) ? pick_text(dice, "*i*", "*n") : pick_text(dice, "thin", "b*");
    filter.version = roll(dice, 4) == 0 ? pick_text(dice, "version", "other") : NULL;
    filter.created_after = pick_number(dice);
    filter.created_before = pick_number(dice);
    filter.used_before = pick_number(dice);
    filter.greatest_id = pick_number(dice);
    return filter;
}

static bool fits(const struct entry_filter *filter, const struct row *row)
{
    return row->is_live && (!filter->prefix || text_after(row->key, filter->prefix)) &&
           (!filter->repository || strcmp(row->repository, filter->repository) == 0) &&
           (!filter->run || strcmp(row->run, filter->run) == 0) &&
           (!filter->scope || strcmp(row->scope, filter->scope) == 0) &&
           (!filter->scope_pattern || text_matches(row->scope, filter->scope_pattern)) &&
           (!filter->version || strcmp("version", filter->version) == 0) &&
           row->id > filter->created_after &&
           (!filter->created_before || row->id < filter->created_before) &&
           (!filter->used_before || row->recency < filter->used_before) &&
           (!filter->greatest_id || row->id <= filter->greatest_id);
}

/* Lower comes first, and no two rows are level. */
static int64_t place_of(const struct row *row, enum entry_order order)
{
    const int64_t step = ENTRIES + 1;
    return (const int64_t[ORDER_COUNT]){
        [ORDER_NEWEST] = -row->id,
        [ORDER_OLDEST] = row->id,
        [ORDER_LARGEST] = -row->size * step + row->id,
        [ORDER_SMALLEST] = row->size * step - row->id,
        [ORDER_MOST_HIT] = -row->hits * step + row->id,
        [ORDER_MOST_RECENT] = -row->recency * step - row->id,
        [ORDER_LEAST_RECENT] = row->recency * step + row->id,
    }[order];
}

/* The rows that fit the filter, and come before `bound` unless that is NULL. */
static struct entry_totals totals_before(const struct row *rows, const struct entry_page *page,
                                         const struct row *bound)
{
    struct entry_totals totals = {0};
    for (const struct row *row = rows; row < rows + ENTRIES; row++) {
        if (fits(&page->filter, row) &&
            (!bound || place_of(row, page->order) < place_of(bound, page->order))) {
            totals.count++;
            totals.bytes += row->size;
        }
    }
    return totals;
}

static void check_page(struct site *site, const struct row *rows, const struct entry_page *page)
{
    struct entry entries[PAGE];
    struct entry_list list = {.entries = entries};
    struct purge rehearsal = {.filter = page->filter, .is_dry_run = true};
    const struct entry_totals expected = totals_before(rows, page, NULL);
    int64_t left = expected.count > page->skipped ? expected.count - page->skipped : 0;

    assert_site(site, engine_list_entries(site->engine, page, &list, &site->error), STATUS_OK);
    assert_int_equal(list.total, expected.count);
    assert_int_equal(list.count, left < PAGE ? left : PAGE);
    for (size_t index = 0; index < list.count; index++) {
        const struct row *row = &rows[entries[index].id - 1];
        assert_true(fits(&page->filter, row));
        assert_int_equal(totals_before(rows, page, row).count, page->skipped + index);
    }
    assert_site(site, engine_purge(site->engine, &rehearsal, &site->error), STATUS_OK);
    assert_memory_equal(&rehearsal.totals, &expected, sizeof expected);
}

/* It takes several batches, and the limit falls inside one. */
static void purge_in_two_calls(struct site *site, struct row *rows, struct entry_filter filter)
{
    const int64_t limit = 300;
    const struct entry_totals expected =
        totals_before(rows, &(struct entry_page){.filter = filter}, NULL);
    struct purge first = {.filter = filter, .limit = limit};
    struct purge second = {.filter = filter};

    assert_site(site, engine_purge(site->engine, &first, &site->error), STATUS_OK);
    assert_site(site, engine_purge(site->engine, &second, &site->error), STATUS_OK);
    assert_true(first.more && !second.more);
    assert_int_equal(first.totals.count, limit);
    assert_int_equal(second.totals.count, expected.count - limit);
    assert_int_equal(first.totals.bytes + second.totals.bytes, expected.bytes);
    for (struct row *row = rows; row < rows + ENTRIES; row++)
        row->is_live &= !fits(&filter, row);
}

static void pages_and_purges_agree_with_the_model(void **state)
{
    struct site *site = *state;
    struct dice dice = {1};
    struct row *rows = populate(site, &dice);

    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS * 3 / 4)
            purge_in_two_calls(
                site, rows,
                (struct entry_filter){.prefix = "key-", .scope = "main", .used_before = 700});
        struct entry_page page = {
            .filter = pick_filter(&dice), .capacity = PAGE, .wants_total = true};
        page.order = round % ORDER_NEXT_EVICTED;
        page.skipped = roll(&dice, 3) * (int64_t)PAGE;
        check_page(site, rows, &page);
    }
    free(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(pages_and_purges_agree_with_the_model),
    };
    return run_on_each_database(tests);
}
