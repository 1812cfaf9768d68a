/* What only a folder can suffer: neighbours, links, a vanishing root, races for a folder. */
#include "base/files.h"
#include "base/text.h"
#include "store/filesystem/filesystem.h"
#include "store/names.h"
#include "support/faults.h"
#include "support/samples.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static int open_store(void **state)
{
    struct fixture *fixture = fixture_open(REAL_CLOCK);
    struct store *store = NULL;
    assert_ok(store_open(&fixture->runtime, false, &store, &fixture->error), &fixture->error);
    *state = store;
    return 0;
}

static int close_store(void **state)
{
    struct store *store = *state;
    struct fixture *fixture = (struct fixture *)store->runtime;
    store_close(store);
    fixture_close(fixture);
    return 0;
}

static struct path path_in(struct store *store, const char *name)
{
    struct path path;
    filesystem_path((struct filesystem *)store, name, &path);
    return path;
}

static struct path object_path(struct store *store, struct location_id location, int64_t name)
{
    struct path path;
    filesystem_object_path((struct filesystem *)store, location, name, &path);
    return path;
}

static bool count_location(void *context, const struct stored_location *location)
{
    (void)location;
    ++*(int *)context;
    return true;
}

static void a_missing_root_is_doubt_and_a_new_one_is_an_empty_store(void **state)
{
    struct store *store = *state;
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 2, 10);
    struct location_id location = sample.payload.location;
    const char *root = store->runtime->settings->storage_filesystem_path;
    assert_int_equal(rename(root, path_in(store, "../elsewhere").text), 0);

    struct buffer marker = buffer_with_limit(KIB);
    struct store_space space;
    struct store_writer *writer = NULL;
    const enum status results[] = {
        store_check(store, location, sample.extents[0].object, &error),
        sample_read(store, &sample.payload, 0, 1, &error),
        sample_write(store, &sample, 0, &error),
        store_join(store, &sample.payload, NEVER_CANCELLED, &error),
        store_open_range(store, (struct shared_range){location, 0, true}, &writer, &error),
        store_open_range(store, (struct shared_range){location, 0, false}, &writer, &error),
        store_trim_shared(store, location, 1, &error),
        store_remove_part(store, location, 1, &error),
        store_remove(store, location, NULL, &error),
        store_walk(store, count_location, &(int){0}, &error),
        store_read_marker(store, &marker, &error),
        store_write_marker(store, bytes_of_text("marker"), &error),
        store_measure(store, &space, &error),
        store_sync(store, &error),
    };
    for (size_t index = 0; index < COUNT_OF(results); index++)
        assert_int_equal(results[index], STATUS_UNAVAILABLE);
    assert_int_equal(metric_value(store->runtime->metrics, METRIC_STORE_ERRORS), COUNT_OF(results));

    assert_int_equal(mkdir(root, PRIVATE_FOLDER), 0);
    assert_status(store_check(store, location, sample.extents[0].object, &error), STATUS_ABSENT,
                  &error);
    sample_save(store, &sample, 1, 10);
    assert_readable(store, &sample.payload);
}

static void running_out_of_descriptors_is_doubt(void **state)
{
    struct store *store = *state;
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 1, 10);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    enum status status = sample_read(store, &sample.payload, 0, 10, &error);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_status(status, STATUS_UNAVAILABLE, &error);
}

static void others_folders_files_and_links_are_passed_over(void **state)
{
    struct store *store = *state;
    struct error error;
    struct location_id linked = {{1}};
    assert_ok(folders_make(path_in(store, "1234567890").text, &error), &error);
    assert_ok(folders_make(path_in(store, "0123456789abcdef0123456789abcdef0").text, &error),
              &error);
    struct path theirs = path_in(store, "1234567890/merged");
    assert_ok(file_replace(theirs.text, bytes_of_text("theirs"), PRIVATE_FILE, &error), &error);
    assert_int_equal(symlink("1234567890", path_in(store, name_location(linked).text).text), 0);

    int count = 0;
    assert_ok(store_walk(store, count_location, &count, &error), &error);
    assert_int_equal(count, 0);
    assert_status(store_remove(store, linked, NULL, &error), STATUS_UNAVAILABLE, &error);
    assert_int_equal(access(theirs.text, F_OK), 0);
}

static void others_files_stay_in_a_folder_that_is_named_like_ours(void **state)
{
    struct store *store = *state;
    struct error error;
    struct location_id location;
    assert_non_null(parse_location_name("d41d8cd98f00b204e9800998ecf8427e", &location));
    assert_ok(folders_make(path_in(store, name_location(location).text).text, &error), &error);
    struct path theirs = path_in(store, "d41d8cd98f00b204e9800998ecf8427e/system.journal");
    assert_ok(file_replace(theirs.text, bytes_of_text("theirs"), PRIVATE_FILE, &error), &error);

    assert_ok(store_remove(store, location, NULL, &error), &error);
    assert_int_equal(access(theirs.text, F_OK), 0);
    int count = 0;
    assert_ok(store_walk(store, count_location, &count, &error), &error);
    assert_int_equal(count, 0);
}

static void what_a_dead_merge_left_is_removed(void **state)
{
    struct store *store = *state;
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 2, 10);
    char name[2 * OBJECT_NAME_BYTES];
    text_format(name, sizeof name, "%s.0123", name_object(sample.payload.location, 0).text);
    struct path draft = path_in(store, name);
    assert_ok(file_replace(draft.text, bytes_of_text("half"), PRIVATE_FILE, &error), &error);
    sample_merge(store, &sample);
    assert_int_not_equal(access(draft.text, F_OK), 0);
    assert_readable(store, &sample.merged);
}

static void files_and_folders_are_private(void **state)
{
    struct store *store = *state;
    struct error error;
    mode_t usual = umask(0);
    struct sample sample;
    sample_save(store, &sample, 2, 10);
    struct location_id location = sample.payload.location;
    assert_ok(store_join(store, &sample.payload, NEVER_CANCELLED, &error), &error);
    umask(usual);
    struct path paths[] = {
        path_in(store, name_location(location).text), object_path(store, location, 1),
        object_path(store, location, MERGED_OBJECT), object_path(store, location, MERGED_OBJECT)};
    *strrchr(paths[3].text, '/') = '\0';
    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        struct stat facts;
        assert_int_equal(stat(paths[index].text, &facts), 0);
        assert_int_equal(facts.st_mode & (S_IRWXG | S_IRWXO), 0);
    }
}

static void a_merged_payload_keeps_no_folder_of_its_own(void **state)
{
    struct store *store = *state;
    struct sample sample;
    sample_save(store, &sample, 2, 10);
    sample_merge(store, &sample);
    assert_readable(store, &sample.merged);
    struct path folder = path_in(store, name_location(sample.payload.location).text);
    assert_int_not_equal(access(folder.text, F_OK), 0);
}

static void a_merged_object_of_format_2_is_read_kept_walked_and_removed(void **state)
{
    struct store *store = *state;
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 2, 10);
    struct location_id location = sample.payload.location;
    assert_ok(store_join(store, &sample.payload, NEVER_CANCELLED, &error), &error);
    struct path old = path_in(store, name_object(location, MERGED_OBJECT).text);
    assert_int_equal(rename(object_path(store, location, MERGED_OBJECT).text, old.text), 0);

    assert_ok(store_remove(store, location, &sample.whole.object, &error), &error);
    assert_ok(store_check(store, location, sample.whole.object, &error), &error);
    assert_readable(store, &sample.merged);
    assert_int_equal(stored_bytes(store), 20);
    assert_ok(store_remove(store, location, NULL, &error), &error);
    assert_int_not_equal(access(path_in(store, name_location(location).text).text, F_OK), 0);
}

/* Each abort removes the location's folders if it finds them empty. */
static enum status create_and_abort_often(struct errand *errand)
{
    for (int index = 0; index < 500; index++) {
        struct store_writer *writer = NULL;
        enum status status = store_create(errand->store, errand->sample->payload.location,
                                          (int64_t)errand->index + 1, &writer, &errand->error);
        if (status != STATUS_OK)
            return status;
        store_abort(writer);
    }
    return STATUS_OK;
}

static void creating_a_part_survives_the_removal_of_its_folder(void **state)
{
    struct sample sample;
    sample_make(&sample, 0, 0);
    struct errand errands[3];
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        errand_start(&errands[index], create_and_abort_often, *state, &sample, index);
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        assert_ok(errand_finish(&errands[index]), &errands[index].error);
}

static void only_unsynced_parts_need_a_sync(void **state)
{
    struct store *store = *state;
    struct error error;
    assert_true(store_needs_sync(store));
    assert_ok(store_sync(store, &error), &error);
    struct store *careful = NULL;
    assert_ok(store_open(store->runtime, true, &careful, &error), &error);
    assert_false(store_needs_sync(careful));
    store_close(careful);
}

static void a_root_that_is_a_file_is_refused_by_name(void **state)
{
    struct store *store = *state;
    struct error error;
    struct path file = path_in(store, "file");
    assert_ok(file_replace(file.text, bytes_of_text(""), S_IRWXU, &error), &error);
    struct store *refused = NULL;
    assert_status(filesystem_open(store->runtime, file.text, false, &refused, &error),
                  STATUS_UNAVAILABLE, &error);
    assert_contains(error.message, file.text);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_missing_root_is_doubt_and_a_new_one_is_an_empty_store),
        TEST(running_out_of_descriptors_is_doubt),
        TEST(others_folders_files_and_links_are_passed_over),
        TEST(others_files_stay_in_a_folder_that_is_named_like_ours),
        TEST(what_a_dead_merge_left_is_removed),
        TEST(files_and_folders_are_private),
        TEST(a_merged_payload_keeps_no_folder_of_its_own),
        TEST(a_merged_object_of_format_2_is_read_kept_walked_and_removed),
        TEST(creating_a_part_survives_the_removal_of_its_folder),
        TEST(only_unsynced_parts_need_a_sync),
        TEST(a_root_that_is_a_file_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
