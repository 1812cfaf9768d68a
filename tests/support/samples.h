/* Payloads of seeded bytes, and what the tests of stores do with them. */
#pragma once

#include "base/limits.h"
#include "store/store.h"
#include "support/fixture.h"

#include <pthread.h>

enum {
    SAMPLE_MAX_PARTS = 40
};

/* Its payload points into it, so it stays where it was made. Part i is named i + 1. */
struct sample {
    struct payload payload;
    struct extent extents[SAMPLE_MAX_PARTS];
    struct payload merged;
    struct extent whole;
};

/* At a new location: `count` Parts of `part_size` bytes. */
void sample_make(struct sample *sample, size_t count, int64_t part_size);
/* Writes and commits one Part. */
enum status sample_write(struct store *store, const struct sample *sample, size_t index,
                         struct error *error);
/* Makes a sample, writes every Part and confirms them. */
void sample_save(struct store *store, struct sample *sample, size_t count, int64_t part_size);
/* Joins it and removes its Parts. */
void sample_merge(struct store *store, const struct sample *sample);

/* Whether a span holds a sample's bytes from `position` on. */
bool span_matches(struct span span, struct location_id location, int64_t position);
/* Reads a range of a sample's payload, merged or not. Wrong bytes are STATUS_INVALID. */
enum status sample_read(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct error *error);
void assert_readable(struct store *store, const struct payload *payload);

/* A call on a thread of its own. */
struct errand {
    enum status (*run)(struct errand *errand);
    struct store *store;
    const struct sample *sample;
    size_t index;
    struct error error;
    enum status status;
    atomic_bool is_done;
    pthread_t thread;
};

void errand_start(struct errand *errand, enum status (*run)(struct errand *), struct store *store,
                  const struct sample *sample, size_t index);
enum status errand_finish(struct errand *errand);
enum status errand_write(struct errand *errand);
enum status errand_confirm(struct errand *errand);
enum status errand_read(struct errand *errand);
enum status errand_check(struct errand *errand);

#define assert_eventually(condition)                                                 \
    for (int64_t give_up_ms = monotonic_ms() + MINUTE_MS; !(condition); sleep_ms(1)) \
    assert_true(monotonic_ms() < give_up_ms)
