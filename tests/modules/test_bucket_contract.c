/* What bucket.h promises, on an S3 service, fake-gcs-server and Azurite. */
#include "store/bucket.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "support/buckets.h"

#include <inttypes.h>
#include <stdlib.h>

struct subject {
    struct fixture *fixture;
    struct bucket *bucket;
    const struct bucket_type *type;
    struct error error;
};

struct name {
    char text[BUCKET_NAME_BYTES];
};

static struct name named(const struct subject *subject, const char *last)
{
    struct name name;
    text_format(name.text, sizeof name.text, "%s%s", subject->fixture->settings.storage_prefix,
                last);
    return name;
}

static int setup(void **state, bool (*use)(struct fixture *))
{
    struct subject *subject = allocate(sizeof *subject);
    subject->fixture = fixture_open(REAL_CLOCK);
    if (use(subject->fixture)) {
        assert_ok(bucket_open(&subject->fixture->runtime, &subject->bucket, &subject->error),
                  &subject->error);
        subject->type = subject->bucket->type;
    }
    *state = subject;
    return 0;
}

static int on_s3(void **state)
{
    return setup(state, fixture_use_s3);
}

static int on_gcs(void **state)
{
    return setup(state, fixture_use_gcs);
}

static int on_azure(void **state)
{
    return setup(state, fixture_use_azure);
}

static int teardown(void **state)
{
    struct subject *subject = *state;
    if (subject->bucket)
        subject->type->close(subject->bucket);
    fixture_close(subject->fixture);
    free(subject);
    return 0;
}

static struct subject *running(void **state)
{
    struct subject *subject = *state;
    if (!subject->bucket)
        skip();
    return subject;
}

/* Every object is a stretch of one endless pattern. */
static uint8_t pattern_at(int64_t position)
{
    return (uint8_t)(position % 251);
}

static int64_t give_pattern(void *context, int64_t position, void *data, size_t capacity)
{
    for (size_t index = 0; index < capacity; index++)
        ((uint8_t *)data)[index] = pattern_at(*(int64_t *)context + position + (int64_t)index);
    return (int64_t)capacity;
}

#define PATTERN(start, size) ((struct bucket_source){size, give_pattern, &(int64_t){start}})

static bool follow_pattern(void *context, struct bytes piece)
{
    int64_t *position = context;
    for (size_t index = 0; index < piece.size; index++)
        if (((const uint8_t *)piece.data)[index] != pattern_at((*position)++))
            return false;
    return true;
}

static void put(struct subject *subject, const char *last, struct bucket_source source)
{
    assert_ok(
        subject->type->put(subject->bucket, named(subject, last).text, source, &subject->error),
        &subject->error);
}

static void assert_read(struct subject *subject, struct bucket_range range, enum status expected)
{
    struct name name = named(subject, range.name);
    int64_t position = range.offset;
    range.name = name.text;
    assert_status(subject->type->get(subject->bucket, range,
                                     (struct bucket_sink){follow_pattern, &position},
                                     &subject->error),
                  expected, &subject->error);
    assert_int_equal(position - range.offset, expected == STATUS_OK ? range.length : 0);
}

static bool note_object(void *context, const struct bucket_object *object)
{
    buffer_format(context, "%s %" PRId64 ";", strchr(object->name, '/') + 1, object->size);
    return true;
}

static void assert_holds(struct subject *subject, const char *expected)
{
    char space[1024];
    struct buffer seen = buffer_over(space, sizeof space);
    assert_ok(subject->type->list(subject->bucket, named(subject, "").text, note_object, &seen,
                                  &subject->error),
              &subject->error);
    assert_string_equal(space, expected);
}

static void any_name_is_written_read_listed_and_removed(void **state)
{
#define ODD "a b+c=&<é>%2F?#:/d"
    struct subject *subject = running(state);
    put(subject, ODD, PATTERN(0, 1000));
    put(subject, "empty", PATTERN(0, 0));
    assert_holds(subject, ODD " 1000;empty 0;");
    assert_read(subject, (struct bucket_range){ODD, 1000, 0, 1000}, STATUS_OK);
    assert_read(subject, (struct bucket_range){ODD, 1000, 999, 1}, STATUS_OK);

    struct name names[] = {named(subject, ODD), named(subject, "never"), named(subject, "empty")};
    const char *texts[] = {names[0].text, names[1].text, names[2].text};
    for (size_t count = COUNT_OF(texts); count > 0; count--)
        assert_ok(subject->type->remove(subject->bucket, texts, count, &subject->error),
                  &subject->error);
    assert_holds(subject, "");
}

static void an_object_that_is_missing_or_has_another_size_is_absent(void **state)
{
    struct subject *subject = running(state);
    int64_t size = 0;
    put(subject, "short", PATTERN(0, 10));
    assert_status(subject->type->stat(subject->bucket, named(subject, "sho").text, MINUTE_MS, &size,
                                      &subject->error),
                  STATUS_ABSENT, &subject->error);
    assert_read(subject, (struct bucket_range){"sho", 10, 0, 10}, STATUS_ABSENT);
    assert_read(subject, (struct bucket_range){"short", 20, 0, 5}, STATUS_ABSENT);
    assert_read(subject, (struct bucket_range){"short", 20, 15, 5}, STATUS_ABSENT);
    assert_read(subject, (struct bucket_range){"short", 5, 0, 5}, STATUS_ABSENT);
}

static void in_a_missing_bucket_nothing_is_absent(void **state)
{
    struct subject *subject = running(state);
    subject->type->close(subject->bucket);
    fixture_set(subject->fixture, SETTING_STORAGE_S3_BUCKET, "no-such-bucket");
    fixture_set(subject->fixture, SETTING_STORAGE_GCS_BUCKET, "no-such-bucket");
    fixture_set(subject->fixture, SETTING_STORAGE_AZBLOB_CONTAINER, "no-such-bucket");
    assert_ok(bucket_open(&subject->fixture->runtime, &subject->bucket, &subject->error),
              &subject->error);

    int64_t size = 0;
    assert_status(subject->type->stat(subject->bucket, "name", MINUTE_MS, &size, &subject->error),
                  STATUS_UNAVAILABLE, &subject->error);
    assert_contains(subject->error.message, "the bucket does not exist");
    assert_read(subject, (struct bucket_range){"name", 1, 0, 1}, STATUS_UNAVAILABLE);
    const char *names[] = {"one", "two"};
    for (size_t count = 1; count <= COUNT_OF(names); count++)
        assert_status(subject->type->remove(subject->bucket, names, count, &subject->error),
                      STATUS_UNAVAILABLE, &subject->error);
}

static struct bucket_upload *begin(struct subject *subject, const char *last, int64_t size,
                                   size_t count)
{
    struct bucket_upload *upload = NULL;
    assert_ok(subject->type->begin_upload(subject->bucket, named(subject, last).text, size, count,
                                          &upload, &subject->error),
              &subject->error);
    return upload;
}

static void sent_and_copied_pieces_make_one_object(void **state)
{
    struct subject *subject = running(state);
    const struct bucket_type *type = subject->type;
    struct error *error = &subject->error;
    const int64_t size = 4000; /* Garage copies nothing under 3 KiB. */
    struct name part = named(subject, "part +");
    put(subject, "part +", PATTERN(5 * MIB, size));

    struct bucket_upload *upload = begin(subject, "whole", 5 * MIB + size, 2);
    assert_status(
        type->copy_piece(upload, 1, (struct bucket_range){part.text, size + 1, 0, size + 1}, error),
        STATUS_ABSENT, error);
    assert_ok(type->copy_piece(upload, 1, (struct bucket_range){part.text, size, 0, size}, error),
              error);
    assert_ok(type->put_piece(upload, 0, PATTERN(0, 5 * MIB), error), error);
    assert_ok(type->finish_upload(upload, NEVER_CANCELLED, error), error);
    assert_holds(subject, "part + 4000;whole 5246880;");
    assert_read(subject, (struct bucket_range){"whole", 5 * MIB + size, 0, 5 * MIB + size},
                STATUS_OK);
}

/* The first reading is for the checksum, so the second is the first to be sent. */
static int64_t damage_second_reading(void *context, int64_t position, void *data, size_t capacity)
{
    int *readings = context;
    *readings += position == 0;
    return give_pattern(&(int64_t){*readings == 2}, position, data, capacity);
}

static void the_service_catches_a_write_that_differs_from_its_checksum(void **state)
{
    struct subject *subject = running(state);
    int readings = 0;
    struct bucket_source source = {1000, damage_second_reading, &readings};
    put(subject, "single", source);
    assert_int_equal(readings, 3);
    assert_read(subject, (struct bucket_range){"single", 1000, 0, 1000}, STATUS_OK);

    readings = 0;
    struct bucket_upload *upload = begin(subject, "whole", 1000, 1);
    assert_ok(subject->type->put_piece(upload, 0, source, &subject->error), &subject->error);
    assert_ok(subject->type->finish_upload(upload, NEVER_CANCELLED, &subject->error),
              &subject->error);
    assert_read(subject, (struct bucket_range){"whole", 1000, 0, 1000}, STATUS_OK);
}

static void two_writers_of_one_name_never_mix_their_pieces(void **state)
{
    struct subject *subject = running(state);
    const struct bucket_type *type = subject->type;
    struct error *error = &subject->error;
    struct bucket_upload *first = begin(subject, "whole", 10, 2);
    struct bucket_upload *second = begin(subject, "whole", 10, 2);
    assert_ok(type->put_piece(first, 0, PATTERN(0, 5), error), error);
    assert_ok(type->put_piece(second, 0, PATTERN(0, 7), error), error);
    assert_ok(type->put_piece(second, 1, PATTERN(7, 3), error), error);
    assert_ok(type->put_piece(first, 1, PATTERN(5, 5), error), error);
    assert_ok(type->finish_upload(first, NEVER_CANCELLED, error), error);
    assert_ok(type->finish_upload(second, NEVER_CANCELLED, error), error);
    assert_read(subject, (struct bucket_range){"whole", 10, 0, 10}, STATUS_OK);
}

static bool cancel(void *context)
{
    (void)context;
    return true;
}

static void an_upload_that_may_not_go_on_leaves_nothing(void **state)
{
    struct subject *subject = running(state);
    struct bucket_upload *upload = begin(subject, "whole", 9, 1);
    assert_ok(subject->type->put_piece(upload, 0, PATTERN(0, 9), &subject->error), &subject->error);
    struct cancellation at_once = {.is_cancelled = cancel};
    assert_status(subject->type->finish_upload(upload, at_once, &subject->error), STATUS_CONFLICT,
                  &subject->error);
    assert_holds(subject, "");
}

static void a_tree_of_three_levels_keeps_the_order_and_cleans_up(void **state)
{
    struct subject *subject = running(state);
    const int64_t count = 32 * 32 + 1;
    struct bucket_upload *upload = begin(subject, "whole", count, count);
    for (int64_t index = 0; index < count; index++)
        assert_ok(subject->type->put_piece(upload, index, PATTERN(index, 1), &subject->error),
                  &subject->error);
    assert_ok(subject->type->finish_upload(upload, NEVER_CANCELLED, &subject->error),
              &subject->error);
    assert_holds(subject, "whole 1025;");
    assert_read(subject, (struct bucket_range){"whole", count, 0, count}, STATUS_OK);
}

static void a_range_of_a_large_object_is_copied(void **state)
{
    struct subject *subject = running(state);
    struct name part = named(subject, "part");
    put(subject, "part", PATTERN(250, 6 * MIB));
    struct bucket_upload *upload = begin(subject, "whole", 100, 1);
    struct bucket_range range = {part.text, 6 * MIB, 1, 100};
    assert_ok(subject->type->copy_piece(upload, 0, range, &subject->error), &subject->error);
    assert_ok(subject->type->finish_upload(upload, NEVER_CANCELLED, &subject->error),
              &subject->error);
    assert_read(subject, (struct bucket_range){"whole", 100, 0, 100}, STATUS_OK);
}

static bool is_ours(void *context, const char *name)
{
    (void)context;
    return strstr(name, "ours") != NULL;
}

static void only_our_old_uploads_are_aborted(void **state)
{
    struct subject *subject = running(state);
    const struct bucket_type *type = subject->type;
    struct error *error = &subject->error;
    struct bucket_upload *ours = begin(subject, "swept/ours", 1, 1);
    struct bucket_upload *spared[] = {begin(subject, "swept/theirs", 1, 1),
                                      begin(subject, "ours", 1, 1)};
    struct name folder = named(subject, "swept/");
    int64_t now_ms = clock_now(&subject->fixture->clock);

    assert_ok(
        type->abort_abandoned(subject->bucket, folder.text, now_ms - HOUR_MS, is_ours, NULL, error),
        error);
    assert_ok(type->put_piece(ours, 0, PATTERN(0, 1), error), error);
    assert_ok(
        type->abort_abandoned(subject->bucket, folder.text, now_ms + HOUR_MS, is_ours, NULL, error),
        error);
    enum status status = type->finish_upload(ours, NEVER_CANCELLED, error);
    /* SeaweedFS does not say when an upload began, so none of its uploads is known to be old. */
    const char *service = getenv("TEST_S3_SERVICE");
    if (service && strcmp(service, "SeaweedFs") == 0) {
        assert_ok(status, error);
    } else {
        assert_status(status, STATUS_UNAVAILABLE, error);
        assert_contains(error->message, "NoSuchUpload");
    }
    for (size_t index = 0; index < COUNT_OF(spared); index++) {
        assert_ok(type->put_piece(spared[index], 0, PATTERN(0, 1), error), error);
        type->abort_upload(spared[index]);
    }
}

#define ON(service, test)                                         \
    {                                                             \
#test " on " #service, test, on_##service, teardown, NULL \
    }
#define ON_ALL(test) ON(s3, test), ON(gcs, test), ON(azure, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_ALL(any_name_is_written_read_listed_and_removed),
        ON_ALL(an_object_that_is_missing_or_has_another_size_is_absent),
        ON_ALL(in_a_missing_bucket_nothing_is_absent),
        ON_ALL(sent_and_copied_pieces_make_one_object),
        ON_ALL(an_upload_that_may_not_go_on_leaves_nothing),
        ON_ALL(the_service_catches_a_write_that_differs_from_its_checksum),
        ON(gcs, a_tree_of_three_levels_keeps_the_order_and_cleans_up),
        ON(s3, a_range_of_a_large_object_is_copied),
        ON(azure, a_range_of_a_large_object_is_copied),
        ON(azure, two_writers_of_one_name_never_mix_their_pieces),
        ON(s3, only_our_old_uploads_are_aborted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
