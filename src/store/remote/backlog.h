/* Committed Parts on their way to the bucket.
 *
 * 1. A commit returns before the Part has arrived only while the backlog is small, its oldest Part
 *    is recent and the bucket is answering. Otherwise the commit waits, and learns the outcome.
 * 2. A Part whose commit has returned is retried for a while. If it is lost all the same, it is
 *    never confirmed, so its save fails.
 * 3. A Part of several pieces is sent during its commit. One round trip adds little to its
 * transfer, and small Parts would otherwise queue behind it.
 * 4. Recent arrivals are remembered, so that confirming them costs no request. */
#pragma once

#include "store/remote/spool.h"

struct backlog *backlog_open(struct remote *remote);
/* Sends what is left first. */
void backlog_close(struct backlog *backlog);

/* As store_create. The Part is spooled, and its commit adds it to the backlog. */
enum status backlog_create_part(struct store *store, struct location_id location, int64_t name,
                                struct store_writer **writer, struct error *error);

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
