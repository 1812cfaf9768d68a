/* The thread that keeps Valkey connected, and decides when its contents may be trusted. */
#pragma once

#include "cache/cache.h"
#include "cache/valkey.h"

struct valkey_monitor;

/* Borrows its arguments. All of this installation's keys start with `prefix`. */
struct valkey_monitor *valkey_monitor_start(const struct runtime *runtime, struct valkey *valkey,
                                            const char *prefix);
void valkey_monitor_stop(struct valkey_monitor *monitor);

/* True while connected to a Valkey that holds nothing in Mode B from before its last start. */
bool valkey_monitor_trusts_valkey(const struct valkey_monitor *monitor);
/* Waits, for no longer than a command may take, until the first attempt to connect has ended. */
void valkey_monitor_await_first_attempt(const struct valkey_monitor *monitor);

/* Fills in whether Valkey is up, why not, and the flushes. */
void valkey_monitor_read_statistics(const struct valkey_monitor *monitor,
                                    struct l2_statistics *statistics);
void valkey_monitor_reset_statistics(struct valkey_monitor *monitor);
