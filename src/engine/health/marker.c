/* The marker is one line: "actions-cached <installation id> <store id>". */
#include "engine/health/marker.h"

#include "base/crypto.h"
#include "base/text.h"
#include "catalog/installation.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

/* A replica's word counts for a few of its watches. */
#define REPLICA_SILENCE_MS (4 * STORE_CHECK_MS)

enum {
    MARKER_MAX_BYTES = 256,
    STORE_ID_BYTES = 8,
    PASSING_DISAGREEMENTS = 1,
};

struct store_id {
    char text[HEX_TEXT_BYTES(STORE_ID_BYTES)];
};

static enum status write_marker(struct engine *engine, const char *owner, struct store_id *id,
                                struct error *error)
{
    uint8_t random[STORE_ID_BYTES];
    char marker[MARKER_MAX_BYTES];
    random_fill(random, sizeof random);
    hex_encode(BYTES_OF(random), id->text);
    text_format(marker, sizeof marker, "%s%s\n", owner, id->text);
    return store_write_marker(engine->store, bytes_of_text(marker), error);
}

static enum status identify_store(struct engine *engine, bool adopt, struct store_id *id,
                                  struct error *error)
{
    char owner[MARKER_MAX_BYTES];
    text_format(owner, sizeof owner, "actions-cached %s ",
                catalog_installation(engine->catalog)->id);

    struct buffer marker = buffer_with_limit(MARKER_MAX_BYTES);
    enum status status = store_read_marker(engine->store, &marker, error);
    const char *ours = text_after(buffer_text(&marker), owner);
    if (status == STATUS_OK && ours && text_is_valid(bytes_of_text(ours)))
        text_copy(id->text, sizeof id->text, ours);
    else if (status == STATUS_ABSENT || (status == STATUS_OK && adopt))
        status = write_marker(engine, owner, id, error);
    else if (status == STATUS_OK)
        status = fail(error, STATUS_CONFLICT,
                      "the store's marker names another database. Use that database, or set "
                      "STORAGE_ADOPT=true to take the store over, which deletes its payloads after "
                      "the grace period");
    buffer_free(&marker);
    return status;
}

static enum status compare_with_replicas(struct engine *engine, const struct store_id *id,
                                         int64_t *disagreeing_replicas, struct error *error)
{
    *disagreeing_replicas = 0;
    if (!catalog_is_shared(engine->catalog))
        return STATUS_OK;

    /* The same after a restart, so that a replica never disagrees with its former self. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const struct bytes fields[] = {bytes_of_text(host), bytes_of_text(engine->settings->data_dir),
                                   BYTES_OF(engine->settings->port)};
    const struct digest digest = sha256_of_fields(fields, COUNT_OF(fields));
    char replica[HEX_TEXT_BYTES(sizeof digest)];
    hex_encode(BYTES_OF(digest), replica);
    return catalog_compare_stores(engine->catalog, replica, id->text, REPLICA_SILENCE_MS,
                                  disagreeing_replicas, error);
}

enum status marker_claim(struct engine *engine, bool adopt, struct error *error)
{
    struct store_id id;
    int64_t disagreeing_replicas = 0;
    enum status status = identify_store(engine, adopt, &id, error);
    return status == STATUS_OK ? compare_with_replicas(engine, &id, &disagreeing_replicas, error)
                               : status;
}

static enum status require_agreement(struct engine *engine, const struct store_id *id,
                                     struct error *error)
{
    int64_t disagreeing_replicas = 0;
    enum status status = compare_with_replicas(engine, id, &disagreeing_replicas, error);
    if (status != STATUS_OK || disagreeing_replicas == 0)
        return status;
    return fail(error, STATUS_CONFLICT,
                "replicas do not share one store: %" PRId64 " of the others see a different one. "
                "No entry is healed until all of them use the same folder or bucket",
                disagreeing_replicas);
}

enum status marker_verify(struct engine *engine, struct error *error)
{
    struct store_id id;
    enum status status = identify_store(engine, false, &id, error);
    return status == STATUS_OK ? require_agreement(engine, &id, error) : status;
}

enum status store_health_check(struct engine *engine, struct progress *progress,
                               struct error *error)
{
    (void)progress;
    struct store_id id;
    enum status status = identify_store(engine, false, &id, error);
    engine->store_is_down = status == STATUS_UNAVAILABLE;
    metric_set(engine->runtime->metrics, METRIC_STORE_UP, status == STATUS_OK);
    if (status != STATUS_OK)
        return status;

    /* Replicas that mark an empty store together disagree until each has looked again. */
    status = require_agreement(engine, &id, error);
    engine->disagreements = status == STATUS_CONFLICT ? engine->disagreements + 1 : 0;
    return status == STATUS_CONFLICT && engine->disagreements <= PASSING_DISAGREEMENTS ? STATUS_OK
                                                                                       : status;
}
