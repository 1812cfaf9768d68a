#include "engine/restore/direct_download.h"

#include "base/buildkit.h"
#include "base/text.h"
#include "catalog/leases.h"
#include "catalog/small_payloads.h"
#include "engine/state.h"

/* All of a location's direct downloads lengthen one row. No other lease has this id. */
#define DIRECT_LEASE_ID 0
/* For a download that starts just before its URL expires. */
#define DOWNLOAD_MARGIN_MS (10 * MINUTE_MS)

enum {
    URL_MAX_BYTES = 16 * KIB
};

/* Buckets ignore x-ms-range, and BuildKit, which seeks with it, never checks what came back. So
 * only clients that are known to ask for the whole object are sent to one. */
static bool is_safe_client(const struct lookup *lookup)
{
    const char *client = lookup->client ? lookup->client : "";
    return !is_buildkit_version(lookup->version) &&
           (text_after(client, "@actions/cache-") || text_after(client, "actions/cache"));
}

static enum status sign_under_lease(struct engine *engine, const struct location *location,
                                    struct buffer *url, struct error *error)
{
    const int64_t wanted_ms = engine->settings->direct_download_url_ttl_seconds * SECOND_MS;
    int64_t lifetime_ms = wanted_ms;
    enum status status = store_sign_url(engine->store, location->id, whole_object(location),
                                        &lifetime_ms, url, error);
    if (status != STATUS_OK)
        return status;
    if (lifetime_ms < wanted_ms && lifetime_ms < HOLD_MS)
        return fail(error, STATUS_CONFLICT, "the bucket's credentials expire too soon");

    struct location leased;
    return catalog_try_reader_lease(engine->catalog, location->id, DIRECT_LEASE_ID,
                                    lifetime_ms + DOWNLOAD_MARGIN_MS, &leased, error);
}

char *direct_url_for(struct engine *engine, const struct lookup *lookup,
                     const struct location *location)
{
    if (!engine->settings->enable_direct_downloads || location->object == UNMERGED ||
        is_in_database(location->object) || location->size == 0 || !is_safe_client(lookup))
        return NULL;

    struct buffer url = buffer_with_limit(URL_MAX_BYTES);
    struct error error;
    enum status status = sign_under_lease(engine, location, &url, &error);
    if (status == STATUS_OK && !url.overflowed)
        return url.data;
    if (status != STATUS_OK)
        log_event(engine->runtime->log, LOG_DEBUG, "no direct download",
                  LOG_TEXT("reason", error.message));
    buffer_free(&url);
    return NULL;
}
