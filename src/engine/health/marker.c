/* The marker is one line: "actions-cached <installation id> <store id>". The store id is random, so
 * two folders at the same path on different hosts have different ones.
 *
 * A missing marker is ambiguous: the store was wiped, or this is another store. Start-up decides by
 * the address that the database remembers, and by the ids that running replicas report. After that,
 * a marker that goes missing is simply written again. */
#include "engine/health/marker.h"

#include "base/crypto.h"
#include "base/text.h"
#include "catalog/installation.h"
#include "store/address.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

/* A replica that has missed this many reports is taken to have stopped. */
#define REPLICA_SILENCE_MS (4 * STORE_CHECK_MS)
#define JOIN_PAUSE_MS 200
/* The time that a replica may take between reading the marker and reporting it. */
#define REPORT_DELAY_MS (2 * SECOND_MS)
/* Stands for the id in a store that a replica was refused for, so that it never passes for wiped.
 */
#define REFUSED_ID "refused"

enum {
    MARKER_MAX_BYTES = 256,
    STORE_ID_BYTES = 8,
    PASSING_DISAGREEMENTS = 1,
};

struct store_id {
    char text[HEX_TEXT_BYTES(STORE_ID_BYTES)];
};

struct replica_name {
    char text[HEX_TEXT_BYTES(sizeof(struct digest))];
};

/* STATUS_ABSENT if the store has no id of its own, and STATUS_CONFLICT if it is another database's.
 */
static enum status read_marker(struct engine *engine, struct store_id *id, struct error *error)
{
    char owner[MARKER_MAX_BYTES];
    text_format(owner, sizeof owner, "actions-cached %s ",
                catalog_installation(engine->catalog)->id);
    *id = (struct store_id){0};
    struct buffer marker = buffer_with_limit(MARKER_MAX_BYTES);
    enum status status = store_read_marker(engine->store, &marker, error);
    const char *ours = text_after(buffer_text(&marker), owner);
    if (status == STATUS_OK && ours && text_is_valid(bytes_of_text(ours)))
        text_format(id->text, sizeof id->text, "%.*s", (int)strcspn(ours, "\n"), ours);
    else if (status == STATUS_OK)
        status = fail(error, STATUS_CONFLICT,
                      "the store's marker names another database. Use that database, or set "
                      "STORAGE_ADOPT=true to take the store over, which deletes its payloads after "
                      "the grace period");
    buffer_free(&marker);
    return strcmp(id->text, REFUSED_ID) == 0 ? STATUS_ABSENT : status;
}

static enum status write_marker(struct engine *engine, const char *id, struct error *error)
{
    char marker[MARKER_MAX_BYTES];
    text_format(marker, sizeof marker, "actions-cached %s %s\n",
                catalog_installation(engine->catalog)->id, id);
    return store_write_marker(engine->store, bytes_of_text(marker), error);
}

static enum status mark_anew(struct engine *engine, struct store_id *id, struct error *error)
{
    uint8_t random[STORE_ID_BYTES];
    random_fill(random, sizeof random);
    hex_encode(BYTES_OF(random), id->text);
    return write_marker(engine, id->text, error);
}

static enum status remember_store(struct engine *engine, const struct store_id *id,
                                  struct error *error)
{
    return catalog_remember_store(engine->catalog, id->text, store_address(engine->settings).text,
                                  error);
}

/* For a running server, whose store start-up has accepted. */
static enum status identify_store(struct engine *engine, struct store_id *id, struct error *error)
{
    enum status status = read_marker(engine, id, error);
    if (status != STATUS_ABSENT)
        return status;
    status = mark_anew(engine, id, error);
    return status == STATUS_OK ? remember_store(engine, id, error) : status;
}

/* It is the same after a restart, so that a replica never disagrees with its former self. */
static struct replica_name name_replica(const struct settings *settings)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const struct bytes fields[] = {bytes_of_text(host), bytes_of_text(settings->data_dir),
                                   BYTES_OF(settings->port)};
    const struct digest digest = sha256_of_fields(fields, COUNT_OF(fields));
    struct replica_name name;
    hex_encode(BYTES_OF(digest), name.text);
    return name;
}

/* Fails if starting on this store would lose the entries of another. */
static enum status require_known_store(struct engine *engine, const struct store_id *id,
                                       struct error *error)
{
    struct known_store known;
    enum status status = catalog_read_store(engine->catalog, &known, error);
    if (status != STATUS_OK || !known.has_entries)
        return status;
    struct store_address address = store_address(engine->settings);
    /* A database from an earlier release remembers no store, so any marker of its own will do. */
    bool is_refused = strcmp(id->text, REFUSED_ID) == 0;
    bool has_our_marker = *id->text && (!*known.id || strcmp(id->text, known.id) == 0);
    bool is_same_place = strcmp(address.text, known.address) == 0;
    if (!is_refused && (has_our_marker || is_same_place))
        return STATUS_OK;
    return fail(error, STATUS_CONFLICT,
                "this database's entries are in another store. Use that one (all replicas must "
                "share it), copy all of it here, or set STORAGE_ADOPT=true to give the entries up. "
                "This store is %s, and that one was %s",
                address.text, *known.address ? known.address : "set before the upgrade");
}

/* A replica that reports another store may have stopped, or not yet seen a new marker. So this
 * waits until it agrees, falls silent, or reports again. */
static enum status join_replicas(struct engine *engine, struct store_id *id, struct error *error)
{
    struct replica_name replica = name_replica(engine->settings);
    for (int64_t started_ms = monotonic_ms();; sleep_ms(JOIN_PAUSE_MS)) {
        int64_t waited_ms = monotonic_ms() - started_ms;
        int64_t silent_ms = -1;
        enum status status = read_marker(engine, id, error);
        if (status == STATUS_ABSENT)
            status = mark_anew(engine, id, error);
        if (status == STATUS_OK)
            status = catalog_join_replicas(engine->catalog, replica.text, id->text,
                                           REPLICA_SILENCE_MS, &silent_ms, error);
        if (status != STATUS_OK || silent_ms < 0)
            return status;
        if (waited_ms - silent_ms > REPORT_DELAY_MS)
            return fail(
                error, STATUS_CONFLICT,
                "replicas must share one store, but a running replica does not see %s. Give "
                "all of them the same bucket, or a STORAGE_FILESYSTEM_PATH on a shared volume",
                store_address(engine->settings).text);
    }
}

enum status marker_claim(struct engine *engine, bool adopt, struct error *error)
{
    struct store_id id;
    enum status status = read_marker(engine, &id, error);
    bool is_unmarked = status == STATUS_ABSENT || (status == STATUS_CONFLICT && adopt);
    if (status == STATUS_OK || is_unmarked)
        status = adopt ? STATUS_OK : require_known_store(engine, &id, error);
    if (status == STATUS_OK && is_unmarked)
        status = mark_anew(engine, &id, error);
    if (status == STATUS_OK && catalog_is_shared(engine->catalog)) {
        status = join_replicas(engine, &id, error);
        struct error ignored;
        if (status == STATUS_CONFLICT && is_unmarked)
            write_marker(engine, REFUSED_ID, &ignored);
    }
    return status == STATUS_OK ? remember_store(engine, &id, error) : status;
}

static enum status require_agreement(struct engine *engine, const struct store_id *id,
                                     struct error *error)
{
    if (!catalog_is_shared(engine->catalog))
        return STATUS_OK;
    int64_t disagreeing_replicas = 0;
    enum status status =
        catalog_compare_stores(engine->catalog, name_replica(engine->settings).text, id->text,
                               REPLICA_SILENCE_MS, &disagreeing_replicas, error);
    if (status != STATUS_OK || disagreeing_replicas == 0)
        return status;
    return fail(error, STATUS_CONFLICT,
                "replicas do not share one store: %" PRId64 " of the others see a different one. "
                "No entry is healed until all of them use the same folder or bucket",
                disagreeing_replicas);
}

enum status marker_require_ours(struct engine *engine, struct error *error)
{
    return identify_store(engine, &(struct store_id){0}, error);
}

enum status marker_verify(struct engine *engine, struct error *error)
{
    struct store_id id;
    enum status status = identify_store(engine, &id, error);
    return status == STATUS_OK ? require_agreement(engine, &id, error) : status;
}

/* Reading the marker does not show that the store takes writes. A write costs money in a bucket, so
 * one is tried only once a save's has failed, and from then on until it works. */
static enum status try_writing(struct engine *engine, const struct store_id *id,
                               struct error *error)
{
    if (!engine->store_failed_write)
        return STATUS_OK;
    if (write_marker(engine, id->text, error) == STATUS_UNAVAILABLE)
        return fail(error, STATUS_UNAVAILABLE, "the store cannot be written, so saves fail: %s",
                    error->message);
    engine->store_failed_write = false;
    return STATUS_OK;
}

enum status store_health_check(struct engine *engine, struct progress *progress,
                               struct error *error)
{
    (void)progress;
    struct store_id id;
    enum status status = identify_store(engine, &id, error);
    engine->store_is_down = status == STATUS_UNAVAILABLE;
    if (status == STATUS_OK)
        status = try_writing(engine, &id, error);
    metric_set(engine->runtime->metrics, METRIC_STORE_UP, status == STATUS_OK);
    if (status != STATUS_OK)
        return status;

    /* Replicas that mark an empty store together disagree until each has looked again. */
    status = require_agreement(engine, &id, error);
    engine->disagreements = status == STATUS_CONFLICT ? engine->disagreements + 1 : 0;
    return status == STATUS_CONFLICT && engine->disagreements <= PASSING_DISAGREEMENTS ? STATUS_OK
                                                                                       : status;
}
