#include "engine/registrations.h"

#include "catalog/registrations.h"
#include "engine/state.h"

enum status engine_register_token(struct engine *engine, struct digest token,
                                  const char *repository, int64_t lifetime_ms, struct error *error)
{
    return catalog_register_token(engine->catalog, token, repository, lifetime_ms, error);
}

enum status engine_revoke_token(struct engine *engine, struct digest token, struct error *error)
{
    return catalog_revoke_token(engine->catalog, token, error);
}

enum status engine_find_registration(struct engine *engine, struct digest token,
                                     char repository[REPOSITORY_MAX_BYTES + 1], struct error *error)
{
    return catalog_find_registration(engine->catalog, token, repository, error);
}
