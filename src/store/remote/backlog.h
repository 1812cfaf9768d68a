/* Committed Parts on their way to the bucket.
 *
 * 1. A Part is acknowledged ahead of its arrival only while the backlog is small and young and the
 *    bucket is answering. Otherwise its commit waits, and learns the outcome.
 * 2. An acknowledged Part is retried for a while. If it is lost all the same, it is never
 *    confirmed.
 * 3. A Part of several pieces never joins the backlog: beside its transfer a round trip is nothing,
 *    and small Parts would queue behind it.
 * 4. Recent arrivals are remembered, so that confirming them costs no request. */
#pragma once

#include "store/remote/spool.h"

struct backlog *backlog_open(const struct remote *remote);
/* Sends what is left first. */
void backlog_close(struct backlog *backlog);

/* Takes the Part over. */
MUST_CHECK enum status backlog_add(struct backlog *backlog, struct spooled_part *part,
                                   struct error *error);

enum delivery {
    DELIVERY_UNKNOWN, /* another replica's, long ago, or lost */
    DELIVERY_UNDER_WAY,
    DELIVERY_ARRIVED,
};

/* Waits up to `patience_ms` while the Part is under way. */
enum delivery backlog_await(struct backlog *backlog, const struct object_key *part,
                            int64_t patience_ms);

typedef bool part_filter(const void *context, int64_t name);
/* Before a removal: returns once none of the location's chosen Parts can still land. */
void backlog_withdraw(struct backlog *backlog, struct location_id location, part_filter *is_chosen,
                      const void *context);
/* For a Part that is being removed. */
void backlog_forget(struct backlog *backlog, struct location_id location, int64_t name);
