/* A cache as one replica has it, over a stand-in for L3 whose reads are counted. */
#pragma once

#include "cache/cache.h"
#include "support/fixture.h"

#include <hiredis/hiredis.h>

/* Answers with `number`. A negative one fails the read, and 0 is a miss. */
struct source {
    _Atomic int64_t number;
    atomic_int reads;
    void (*after_reading)(void *context); /* may be NULL */
    void *context;
};

struct replica {
    struct fixture *fixture;
    struct cache *cache;
};

/* `valkey_url` may be NULL. Does not wait for Valkey. */
struct replica replica_open(const char *valkey_url, const char *installation,
                            enum fixture_clock clock);
void replica_close(struct replica replica);
void replica_await_l2(struct replica replica);

/* The number that the cache gives, or -1 if the call failed. Safe from any thread. */
int64_t replica_read(struct replica replica, enum cache_namespace namespace, const char *key,
                     struct source *source);
struct cache_statistics replica_statistics(struct replica replica);

/* Two replicas of a new installation on TEST_VALKEY_URL, and a connection for looking inside. */
struct replica_pair {
    struct replica one;
    struct replica other;
    char installation[17];
    redisContext *valkey;
};

/* Skips the test if there is no Valkey. Returns once both use it. */
struct replica_pair replica_pair_open(void);
void replica_pair_close(struct replica_pair *pair);
