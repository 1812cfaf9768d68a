/* Waits for a payload's Parts to reach the bucket. This replica knows the fate of those that it
 * took; for the others it lists the location until they show. */
#include "store/remote/remote.h"

#include "base/memory.h"
#include "store/remote/backlog.h"

#include <sys/param.h>

/* Longer than any replica keeps retrying a Part that it has acknowledged. */
#define CONFIRM_TIMEOUT_MS (30 * SECOND_MS)
#define FIRST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 500

struct awaited_part {
    struct object object;
    UT_hash_handle hh;
};

struct confirmation {
    const struct remote *remote;
    struct location_id location;
    int64_t deadline_ms;
    struct awaited_part *missing; /* by name and size */
};

static bool has_time(const struct confirmation *confirmation)
{
    return clock_now(confirmation->remote->store.runtime->clock) < confirmation->deadline_ms;
}

static struct awaited_part *find_missing(const struct confirmation *confirmation,
                                         struct object object)
{
    struct awaited_part *part = NULL;
    HASH_FIND(hh, confirmation->missing, &object, sizeof object, part);
    return part;
}

static enum status await_own(struct confirmation *confirmation, struct awaited_part *part,
                             struct error *error)
{
    struct object_key key = {confirmation->location, part->object};
    enum delivery delivery;
    do
        delivery = backlog_await(confirmation->remote->backlog, &key, LONGEST_PAUSE_MS);
    while (delivery == DELIVERY_UNDER_WAY && has_time(confirmation));
    if (delivery == DELIVERY_UNDER_WAY)
        return fail(error, STATUS_UNAVAILABLE, "the bucket has not yet taken all the Parts");
    if (delivery == DELIVERY_UNKNOWN && !find_missing(confirmation, part->object))
        HASH_ADD(hh, confirmation->missing, object, sizeof part->object, part);
    return STATUS_OK;
}

static bool mark_found(void *context, const struct bucket_object *listed)
{
    struct confirmation *confirmation = context;
    struct object_key key;
    if (!remote_parse_object(confirmation->remote, listed, &key))
        return true;
    struct awaited_part *part = find_missing(confirmation, key.object);
    if (part)
        HASH_DELETE(hh, confirmation->missing, part);
    return confirmation->missing != NULL;
}

static enum status await_others(struct confirmation *confirmation, struct error *error)
{
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        enum status status = remote_list_location(confirmation->remote, confirmation->location,
                                                  mark_found, confirmation, error);
        if (status != STATUS_OK || !confirmation->missing)
            return status;
        if (!has_time(confirmation))
            return fail(error, STATUS_ABSENT, "%u of the Parts never reached the bucket",
                        HASH_COUNT(confirmation->missing));
        sleep_ms(pause_ms);
    }
}

enum status remote_confirm(struct store *store, const struct payload *payload, struct error *error)
{
    struct confirmation confirmation = {
        .remote = (struct remote *)store,
        .location = payload->location,
        .deadline_ms = clock_now(store->runtime->clock) + CONFIRM_TIMEOUT_MS,
    };
    struct awaited_part *parts = reallocate(NULL, payload->extent_count, sizeof *parts);
    enum status status = STATUS_OK;
    for (size_t index = 0; index < payload->extent_count && status == STATUS_OK; index++) {
        parts[index].object = payload->extents[index].object;
        status = await_own(&confirmation, &parts[index], error);
    }
    if (status == STATUS_OK && confirmation.missing)
        status = await_others(&confirmation, error);
    HASH_CLEAR(hh, confirmation.missing);
    free(parts);
    return status;
}
