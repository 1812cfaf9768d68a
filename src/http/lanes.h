/* The threads that serve connections. A lane is one thread that takes many of them in turn, which
 * spares each request a switch of threads. Whatever may wait gets a thread of its own instead. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

/* What a rider wants next. */
enum need {
    NEED_EVENT, /* a place in its lane, until its descriptor stirs */
    NEED_THREAD,
    NEED_END,
};

/* To embed in a connection. One thread at a time runs it. */
struct rider {
    int descriptor; /* becomes readable when there is work, and stays open until the end */
    struct lane *lane;
};

struct rider_type {
    /* Should be brief. If it is not, the rider keeps the thread and the lane gets another. */
    enum need (*take_turn)(struct rider *rider);
    /* May block, and is called until it wants something else. It may also stand in for a turn. */
    enum need (*run_alone)(struct rider *rider);
    /* The last call. It also comes to a rider for which there was no thread to be had. */
    void (*end)(struct rider *rider);
};

struct lanes;

MUST_CHECK enum status lanes_open(size_t count, const struct rider_type *type, struct lanes **lanes,
                                  struct error *error);
/* Call it once every rider has ended. Accepts NULL. */
void lanes_close(struct lanes *lanes);

/* Takes over a rider whose descriptor is set. Call it from one thread. */
void lanes_add(struct lanes *lanes, struct rider *rider);
