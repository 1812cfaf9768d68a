/* The client's side of the cache protocols: what to ask at each step, and which replies are right.
 * Written apart from the server's own encoders, so that a mistake there is not repeated here. */
#pragma once

#include "connection.h"
#include "plan.h"

struct operation {
    uint64_t number;
    struct buffer url;  /* where the payload goes or comes from, as the server gave it */
    struct buffer body; /* scratch space for API requests */
};

/* Starts request number `index` of a step. */
void protocol_ask(const struct plan *plan, struct operation *operation, enum step step,
                  uint64_t index, struct connection *connection);

/* Takes in the reply to that request; a wrong one ends the process. False means that the operation
 * ends here, with a miss or a taken key that the plan allows. */
bool protocol_accept(const struct plan *plan, struct operation *operation, enum step step,
                     uint64_t index, const struct reply *reply);

const char *protocol_step_name(enum step step);
