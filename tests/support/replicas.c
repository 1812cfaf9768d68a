#include "support/replicas.h"

#include "base/memory.h"

static void open_store(struct replicas *replicas, struct replica *replica)
{
    assert_ok(remote_open(&replica->fixture->runtime, &replicas->bucket->bucket, &replica->store,
                          &replicas->error),
              &replicas->error);
    for (int call = 0; call < CALL_KINDS; call++)
        replicas->gates[call].arrivals = 0;
    replicas->bucket->bytes_read = 0;
}

int replicas_setup(void **state)
{
    struct replicas *replicas = allocate(sizeof *replicas);
    replicas->bucket = memory_bucket_open();
    replicas->gates = replicas->bucket->gates;
    replicas->here.fixture = fixture_open(STEPPED_CLOCK);
    replicas->there.fixture = fixture_open(STEPPED_CLOCK);
    open_store(replicas, &replicas->here);
    open_store(replicas, &replicas->there);
    *state = replicas;
    return 0;
}

int replicas_teardown(void **state)
{
    struct replicas *replicas = *state;
    for (int call = 0; call < CALL_KINDS; call++)
        replicas->gates[call].is_held = replicas->gates[call].is_failing = false;
    store_close(replicas->here.store);
    store_close(replicas->there.store);
    fixture_close(replicas->here.fixture);
    fixture_close(replicas->there.fixture);
    int open_uploads = replicas->bucket->open_uploads;
    memory_bucket_free(replicas->bucket);
    free(replicas);
    return open_uploads;
}

struct store *replicas_restart(struct replicas *replicas, enum setting_id id, const char *value)
{
    store_close(replicas->here.store);
    fixture_set(replicas->here.fixture, id, value);
    open_store(replicas, &replicas->here);
    return replicas->here.store;
}
