/* Two stores over one bucket in memory, each with its own DATA_DIR and stepped clock. */
#pragma once

#include "store/remote/remote.h"
#include "support/memory_bucket.h"
#include "support/samples.h"

struct replica {
    struct fixture *fixture;
    struct store *store;
};

struct replicas {
    struct memory_bucket *bucket;
    struct gate *gates; /* the bucket's, counting from after the start-up probes */
    struct replica here;
    struct replica there;
    struct error error;
};

int replicas_setup(void **state);
int replicas_teardown(void **state);
#define REPLICAS_TEST(test) cmocka_unit_test_setup_teardown(test, replicas_setup, replicas_teardown)

/* Closes `here` and opens it with one setting changed. The bucket's counts start again. */
struct store *replicas_restart(struct replicas *replicas, enum setting_id id, const char *value);
