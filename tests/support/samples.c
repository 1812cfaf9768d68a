#include "support/samples.h"

#include "base/crypto.h"

#include <sys/param.h>
#include <unistd.h>

/* The bytes are a counter of 64-bit words, scrambled and offset by the location. */
enum {
    STEP_WORDS = 8192,
    STEP_BYTES = (STEP_WORDS - 1) * sizeof(uint64_t)
};

static const char *generate(struct location_id location, int64_t position, uint64_t *words)
{
    uint64_t seed = 0;
    memcpy(&seed, location.bytes, sizeof seed);
    for (uint64_t index = 0; index < STEP_WORDS; index++)
        words[index] = (seed + (uint64_t)position / 8 + index) * UINT64_C(0x9e3779b97f4a7c15);
    return (const char *)words + position % 8;
}

void sample_make(struct sample *sample, size_t count, int64_t part_size)
{
    REQUIRE(count <= SAMPLE_MAX_PARTS);
    struct location_id location;
    random_fill(&location, sizeof location);
    int64_t size = (int64_t)count * part_size;
    for (size_t index = 0; index < count; index++)
        sample->extents[index] = (struct extent){{(int64_t)index + 1, part_size}, 0, part_size};
    sample->payload = (struct payload){location, size, sample->extents, count, NULL};
    sample->whole = (struct extent){{MERGED_OBJECT, size}, 0, size};
    sample->merged = (struct payload){location, size, &sample->whole, 1, NULL};
}

enum status sample_write(struct store *store, const struct sample *sample, size_t index,
                         struct error *error)
{
    struct location_id location = sample->payload.location;
    struct object part = sample->extents[index].object;
    struct store_writer *writer = NULL;
    enum status status = store_create(store, location, part.name, &writer, error);
    for (int64_t done = 0; done < part.size && status == STATUS_OK; done += STEP_BYTES) {
        uint64_t words[STEP_WORDS];
        const char *data = generate(location, (int64_t)index * part.size + done, words);
        size_t size = (size_t)MIN(STEP_BYTES, part.size - done);
        status = store_append(writer, (struct bytes){data, size}, error);
    }
    if (status == STATUS_OK)
        return store_commit(writer, error);
    store_abort(writer);
    return status;
}

void sample_save(struct store *store, struct sample *sample, size_t count, int64_t part_size)
{
    struct error error;
    sample_make(sample, count, part_size);
    for (size_t index = 0; index < count; index++)
        assert_ok(sample_write(store, sample, index, &error), &error);
    assert_ok(store_confirm(store, &sample->payload, &error), &error);
}

void sample_merge(struct store *store, const struct sample *sample)
{
    struct error error;
    assert_ok(store_join(store, &sample->payload, NEVER_CANCELLED, &error), &error);
    assert_ok(store_remove(store, sample->payload.location, &sample->whole.object, &error), &error);
}

bool span_matches(struct span span, struct location_id location, int64_t position)
{
    for (int64_t done = 0; done < span.length; done += STEP_BYTES) {
        uint64_t words[STEP_WORDS];
        char found[STEP_BYTES];
        size_t size = (size_t)MIN(STEP_BYTES, span.length - done);
        if (pread(span.descriptor, found, size, span.offset + done) != (ssize_t)size ||
            memcmp(found, generate(location, position + done, words), size) != 0)
            return false;
    }
    return span.length > 0;
}

enum status sample_read(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct error *error)
{
    struct store_reader *reader = NULL;
    enum status status = store_read(store, payload, offset, length, &reader, error);
    struct span span = {0};
    for (int64_t done = 0; done < length && status == STATUS_OK; done += span.length) {
        status = store_next(reader, &span, error);
        if (status == STATUS_OK &&
            (span.length > length - done || !span_matches(span, payload->location, offset + done)))
            status = fail(error, STATUS_INVALID, "wrong bytes");
    }
    store_close_reader(reader);
    return status;
}

void assert_readable(struct store *store, const struct payload *payload)
{
    struct error error;
    assert_ok(sample_read(store, payload, 0, payload->size, &error), &error);
}

static void *run_errand(void *context)
{
    struct errand *errand = context;
    errand->status = errand->run(errand);
    errand->is_done = true;
    return NULL;
}

void errand_start(struct errand *errand, enum status (*run)(struct errand *), struct store *store,
                  const struct sample *sample, size_t index)
{
    *errand = (struct errand){.run = run, .store = store, .sample = sample, .index = index};
    assert_int_equal(pthread_create(&errand->thread, NULL, run_errand, errand), 0);
}

enum status errand_finish(struct errand *errand)
{
    pthread_join(errand->thread, NULL);
    return errand->status;
}

enum status errand_write(struct errand *errand)
{
    return sample_write(errand->store, errand->sample, errand->index, &errand->error);
}

enum status errand_confirm(struct errand *errand)
{
    return store_confirm(errand->store, &errand->sample->payload, &errand->error);
}

enum status errand_read(struct errand *errand)
{
    const struct payload *payload = &errand->sample->payload;
    return sample_read(errand->store, payload, 0, payload->size, &errand->error);
}

enum status errand_check(struct errand *errand)
{
    const struct sample *sample = errand->sample;
    return store_check(errand->store, sample->payload.location,
                       sample->extents[errand->index].object, &errand->error);
}
