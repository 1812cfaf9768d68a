/* The thread that keeps Valkey connected, and decides when its contents may be believed. */
#pragma once

#include "cache/cache.h"
#include "cache/valkey.h"

struct keeper;

/* Borrows its arguments. All of this installation's keys start with `prefix`. */
struct keeper *keeper_start(const struct runtime *runtime, struct valkey *valkey,
                            const char *prefix);
void keeper_stop(struct keeper *keeper);

/* True while connected to a Valkey that holds nothing in Mode B from before its last start. */
bool keeper_trusts_valkey(const struct keeper *keeper);
/* Waits, for no longer than a command may take, until the first attempt to connect has ended. */
void keeper_await_first_attempt(const struct keeper *keeper);

/* Fills in the flushes. */
void keeper_read_statistics(const struct keeper *keeper, struct l2_statistics *statistics);
void keeper_reset_statistics(struct keeper *keeper);
