/* Listing and removing on a bucket, where a location's folder is the start of some names. */
#include "store/remote/remote.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/remote/backlog.h"

enum {
    NAMES_PER_REMOVAL = 500
};

struct removal {
    const struct remote *remote;
    const struct object *kept;
    char *names[NAMES_PER_REMOVAL];
    size_t count;
    enum status status;
    struct error *error;
};

struct walk {
    const struct remote *remote;
    store_visitor *visit;
    void *context;
    struct stored_location current;
};

static bool parse_own(const struct remote *remote, const char *whole_name,
                      struct location_id *location)
{
    const char *name = text_after(whole_name, remote->prefix);
    return name && parse_own_name(name, location);
}

static void forget_locally(const struct remote *remote, struct location_id location, int64_t name)
{
    backlog_forget(remote->backlog, location, name);
    tier_forget(remote->tier, location, name);
}

static bool is_named(const void *context, int64_t name)
{
    return name == *(const int64_t *)context;
}

enum status remote_remove_part(struct store *store, struct location_id location, int64_t part,
                               struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    backlog_withdraw(remote->backlog, location, is_named, &part);
    forget_locally(remote, location, part);
    struct remote_name name = remote_name(remote, name_object(location, part).text);
    return remote->bucket->type->remove(remote->bucket, &(const char *){name.text}, 1, error);
}

static bool is_not_kept(const void *context, int64_t name)
{
    const struct object *kept = context;
    return !kept || kept->name != name;
}

static void remove_batch(struct removal *removal)
{
    struct bucket *bucket = removal->remote->bucket;
    if (removal->count > 0)
        removal->status = bucket->type->remove(bucket, (const char *const *)removal->names,
                                               removal->count, removal->error);
    while (removal->count > 0)
        free(removal->names[--removal->count]);
}

static bool add_to_batch(void *context, const struct bucket_object *listed)
{
    struct removal *removal = context;
    struct object_key key;
    if (!parse_own(removal->remote, listed->name, &key.location))
        return true;
    if (remote_parse_object(removal->remote, listed, &key)) {
        if (!is_not_kept(removal->kept, key.object.name))
            return true;
        forget_locally(removal->remote, key.location, key.object.name);
    }
    removal->names[removal->count++] = duplicate_text(listed->name);
    if (removal->count == NAMES_PER_REMOVAL)
        remove_batch(removal);
    return removal->status == STATUS_OK;
}

enum status remote_remove(struct store *store, struct location_id location,
                          const struct object *kept, struct error *error)
{
    struct removal removal = {.remote = (struct remote *)store, .kept = kept, .error = error};
    backlog_withdraw(removal.remote->backlog, location, is_not_kept, kept);
    enum status status =
        remote_list_location(removal.remote, location, add_to_batch, &removal, error);
    remove_batch(&removal);
    return status == STATUS_OK ? removal.status : status;
}

/* Names come in order, so those of one location come together. */
static bool count_object(void *context, const struct bucket_object *listed)
{
    struct walk *walk = context;
    struct location_id location;
    if (!parse_own(walk->remote, listed->name, &location))
        return true;
    if (!location_id_equal(location, walk->current.id)) {
        struct stored_location whole = walk->current;
        walk->current = (struct stored_location){.id = location};
        if (whole.object_count > 0 && !walk->visit(walk->context, &whole))
            return false;
    }
    stored_location_add(&walk->current, listed->size, listed->modified_ms);
    return true;
}

static bool is_ours(void *context, const char *name)
{
    struct location_id location;
    return parse_own(context, name, &location);
}

/* Abandoned multipart uploads are Orphaned Storage that no listing of objects shows. A failure is
 * only a warning, since a bucket may deny us that right and leave them to a lifecycle rule. */
static void abort_abandoned_uploads(struct remote *remote)
{
    const struct runtime *runtime = remote->store.runtime;
    struct bucket *bucket = remote->bucket;
    if (!bucket->type->abort_abandoned)
        return;
    double grace_ms = runtime->settings->orphaned_storage_grace_period_hours * (double)HOUR_MS;
    int64_t before_ms = clock_now(runtime->clock) - (int64_t)grace_ms;
    struct error error;
    if (bucket->type->abort_abandoned(bucket, remote->prefix, before_ms, is_ours, remote, &error) !=
        STATUS_OK)
        log_event(runtime->log, LOG_WARNING, "cannot abort abandoned multipart uploads",
                  LOG_TEXT("error", error.message));
}

enum status remote_walk(struct store *store, store_visitor *visit, void *context,
                        struct error *error)
{
    struct remote *remote = (struct remote *)store;
    struct walk walk = {.remote = remote, .visit = visit, .context = context};
    enum status status =
        remote->bucket->type->list(remote->bucket, remote->prefix, count_object, &walk, error);
    if (status != STATUS_OK)
        return status;
    if (walk.current.object_count > 0)
        visit(context, &walk.current);
    abort_abandoned_uploads(remote);
    return STATUS_OK;
}
