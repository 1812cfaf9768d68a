#include "engine/restore/validation.h"

#include "base/text.h"
#include "catalog/small_payloads.h"
#include "engine/health/marker.h"
#include "engine/space/removal.h"

struct parts_request {
    struct catalog *catalog;
    int64_t number;
};

static enum status fetch_parts(void *context, struct buffer *value, struct error *error)
{
    const struct parts_request *request = context;
    return catalog_read_parts(request->catalog, request->number, value, error);
}

enum status payload_load(struct engine *engine, const struct location *location,
                         struct loaded_payload *loaded, struct error *error)
{
    *loaded = (struct loaded_payload){
        .payload = {location->id, location->size, &loaded->whole, location->size > 0,
                    &loaded->checksums.source},
        .whole = {whole_object(location), 0, location->size},
        .checksums = catalog_checksums(engine->catalog, location->number),
    };
    if (location->object != UNMERGED)
        return STATUS_OK;

    struct parts_request parts = {engine->catalog, location->number};
    const struct cache_request request = {CACHE_PARTS, BYTES_OF(location->id), fetch_parts, &parts};
    enum status status = cache_get(engine->cache, &request, &loaded->parts, error);
    if (status != STATUS_OK)
        return status;
    loaded->payload.extents = loaded->parts.data;
    loaded->payload.extent_count = loaded->parts.size / sizeof(struct extent);

    if (payload_measure(&loaded->payload) != location->size)
        return fail(error, STATUS_UNAVAILABLE, "a list of Parts does not add up to its payload");
    return STATUS_OK;
}

void payload_release(struct loaded_payload *loaded)
{
    cache_release(loaded->parts);
}

enum status location_validate(struct engine *engine, const struct location *location,
                              struct error *error)
{
    /* Such bytes are deleted only along with the location. */
    if (is_in_database(location->object))
        return STATUS_OK;
    struct loaded_payload loaded;
    enum status status = payload_load(engine, location, &loaded, error);
    for (size_t index = 0; status == STATUS_OK && index < loaded.payload.extent_count; index++) {
        status =
            store_check(engine->store, location->id, loaded.payload.extents[index].object, error);
        if (!engine->store->type->checks_are_cheap)
            break;
    }
    payload_release(&loaded);
    return status;
}

/* `damage` says what is wrong with the bytes, or is NULL if they are gone. */
static enum status remove_broken(struct engine *engine, const struct location *location,
                                 const char *damage, struct error *error)
{
    struct victim victim;
    struct progress progress = {0};

    enum status status = catalog_find_victim(engine->catalog, location->number, &victim, error);
    if (status != STATUS_OK)
        return status;
    status = marker_verify(engine, error);
    if (status != STATUS_OK)
        return status;
    victim.only_if_unmerged = location->object == UNMERGED;
    status = entries_remove(engine, &victim, 1, damage ? REMOVAL_DAMAGED : REMOVAL_DANGLING,
                            &progress, error);

    if (progress.items > 0) {
        char id[HEX_TEXT_BYTES(sizeof location->id)];
        hex_encode(BYTES_OF(location->id), id);
        log_event(engine->runtime->log, LOG_WARNING,
                  damage ? "removed a damaged Cache Entry" : "removed a Dangling Cache Entry",
                  LOG_TEXT("repository", victim.repository), LOG_NUMBER("entry", location->number),
                  LOG_TEXT("location", id), LOG_TEXT("error", damage));
    }
    return status;
}

static enum status heal(struct engine *engine, const struct location *location, const char *damage,
                        struct error *error)
{
    /* By id: after a database restore, the number may be another location's. */
    struct location current;
    enum status status = catalog_find_location(engine->catalog, location->id, &current, error);
    if (status == STATUS_OK && current.object == location->object)
        status = remove_broken(engine, &current, damage, error);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

enum status location_heal(struct engine *engine, const struct location *location,
                          struct error *error)
{
    return heal(engine, location, NULL, error);
}

enum status location_heal_after(struct engine *engine, const struct location *location,
                                enum status status, const struct error *error)
{
    if (status != STATUS_ABSENT && status != STATUS_DAMAGED)
        return status;
    struct error failure;
    if (heal(engine, location, status == STATUS_DAMAGED ? error->message : NULL, &failure) !=
        STATUS_OK)
        log_event(engine->runtime->log, LOG_WARNING, "could not heal an entry whose bytes are lost",
                  LOG_NUMBER("entry", location->number), LOG_TEXT("error", failure.message));
    return status;
}
