/* One connection to Valkey, on which concurrent callers share pipelined round trips.
 *
 * It is also the circuit breaker. The first timeout or fault closes the connection, and every call
 * then fails at once until valkey_connect succeeds; so no request waits for a name or a handshake.
 */
#pragma once

#include "base/buffer.h"
#include "base/runtime.h"

#include <hiredis/hiredis.h>

#define VALKEY_KEY_PREFIX "actions-cached:"

struct valkey;

/* Does not connect. Fails only on a bad setting. */
MUST_CHECK enum status valkey_open(const struct runtime *runtime, struct valkey **valkey,
                                   struct error *error);
void valkey_close(struct valkey *valkey);

/* Blocks. For one thread at a time, while there is no connection. */
void valkey_connect(struct valkey *valkey);
bool valkey_is_connected(const struct valkey *valkey);
/* Why the last connection or command failed. */
struct error valkey_last_problem(struct valkey *valkey);

/* The command is written as for redisCommand. NULL if it failed or was refused, though it may still
 * have been applied. Free the reply with freeReplyObject. */
MUST_CHECK redisReply *valkey_call(struct valkey *valkey, const char *format, ...);

/* Deletes the keys in an array from another reply, and tells whether it did. */
bool valkey_delete(struct valkey *valkey, const redisReply *keys);

/* Frees a reply that says nothing more than that the command ran, and tells whether it did. */
bool valkey_succeeded(redisReply *reply);
/* Copies one field out of a reply to INFO, which may be NULL. A missing one is empty. */
void valkey_info_field(const redisReply *info, const char *name, char *text, size_t capacity);
