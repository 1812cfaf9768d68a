#include "engine/restore/direct_download.h"

#include "base/buildkit.h"
#include "base/text.h"
#include "catalog/leases.h"
#include "catalog/small_payloads.h"
#include "engine/state.h"

#include <sys/param.h>

/* All of a location's direct downloads lengthen one row. No other lease has this id. */
#define DIRECT_LEASE_ID 0
/* For a download that starts just before its URL expires. */
#define DOWNLOAD_MARGIN_MS (10 * MINUTE_MS)
/* The toolkit prints where it was redirected only if a request times out, which takes this long. */
#define REDIRECT_LIFETIME_MS (3 * MINUTE_MS)

enum {
    URL_MAX_BYTES = 16 * KIB
};

/* S3 and GCS ignore x-ms-range, and BuildKit, which seeks with it, never checks what came back. So
 * only the toolkit, which never sends it, is sent to a bucket. */
static bool is_toolkit(const char *client)
{
    return client && (text_after(client, "@actions/cache-") || text_after(client, "actions/cache"));
}

static enum status sign_under_lease(struct engine *engine, const struct location *location,
                                    int64_t longest_ms, struct buffer *url, struct error *error)
{
    const int64_t kept_ms = engine->settings->direct_download_url_ttl_seconds * SECOND_MS;
    const int64_t wanted_ms = MIN(kept_ms, longest_ms);
    int64_t lifetime_ms = wanted_ms;
    enum status status = store_sign_url(engine->store, location->id, whole_object(location),
                                        &lifetime_ms, url, error);
    if (status != STATUS_OK)
        return status;
    if (lifetime_ms < wanted_ms && lifetime_ms < HOLD_MS)
        return fail(error, STATUS_CONFLICT, "the bucket's credentials expire too soon");

    struct location leased;
    return catalog_try_reader_lease(engine->catalog, location->id, DIRECT_LEASE_ID,
                                    kept_ms + DOWNLOAD_MARGIN_MS, &leased, error);
}

static char *direct_url(struct engine *engine, const struct location *location, int64_t longest_ms)
{
    if (!engine->settings->enable_direct_downloads || location->object == UNMERGED ||
        is_in_database(location->object) || location->size == 0)
        return NULL;

    struct buffer url = buffer_with_limit(URL_MAX_BYTES);
    struct error error;
    enum status status = sign_under_lease(engine, location, longest_ms, &url, &error);
    if (status == STATUS_OK && !url.overflowed)
        return url.data;
    if (status != STATUS_OK)
        log_event(engine->runtime->log, LOG_DEBUG, "no direct download",
                  LOG_TEXT("reason", error.message));
    buffer_free(&url);
    return NULL;
}

char *direct_url_for_lookup(struct engine *engine, const struct lookup *lookup,
                            const struct location *location)
{
    bool is_masked = strcmp(engine->settings->storage_driver, "azblob") == 0;
    if (!is_masked || !is_toolkit(lookup->client) || is_buildkit_version(lookup->version))
        return NULL;
    return direct_url(engine, location, INT64_MAX);
}

char *direct_url_for_redirect(struct engine *engine, const char *client,
                              const struct location *location)
{
    return is_toolkit(client) ? direct_url(engine, location, REDIRECT_LIFETIME_MS) : NULL;
}
