/* The task that asks GitHub for the names of the repositories that have called, for listings. */
#include "catalog/names.h"
#include "engine/access/names.h"

enum {
    NAMELESS_AGAIN_MS = DAY_MS,
    NAMED_AGAIN_MS = 7 * DAY_MS,
    /* Anyone can be refused, so this is all of the rate limit that strangers can use. */
    STRANGERS_NAMED_PER_HOUR = 5,
};

/* A start may have brought a token that sees more. */
static int64_t nameless_again_ms(const struct names *names, int64_t now)
{
    int64_t running_ms = now - names->opened_at + 1;
    return github_has_token(names->github) && running_ms < NAMELESS_AGAIN_MS ? running_ms
                                                                             : NAMELESS_AGAIN_MS;
}

enum status callers_name(struct engine *engine, struct progress *progress, struct error *error)
{
    struct names *names = engine->names;
    int64_t now = engine_now(engine);
    struct caller_to_name caller = {.nameless_for_ms = nameless_again_ms(names, now),
                                    .named_for_ms = NAMED_AGAIN_MS};
    enum status status = catalog_find_caller_to_name(engine->catalog, &caller, error);
    if (status != STATUS_OK || !*caller.id)
        return status;

    if (names->strangers_hour != now / HOUR_MS) {
        names->strangers_hour = now / HOUR_MS;
        names->strangers_named = 0;
    }
    if (caller.is_refused && names->strangers_named == STRANGERS_NAMED_PER_HOUR)
        return STATUS_OK;

    /* A server that cannot reach GitHub is not failing: it shows ids. */
    struct sighting found;
    enum status answer =
        github_ask(names->github, FOR_A_LISTING, "repositories", caller.id, &found, error);
    if (answer == STATUS_UNAVAILABLE)
        return STATUS_OK;
    names->strangers_named += caller.is_refused;
    progress->items++;
    progress->more = true;
    return catalog_name_caller(engine->catalog, caller.id, answer == STATUS_OK ? found.name : "",
                               error);
}
