/* ALLOWED_REPOSITORIES. GitHub signs tokens for every repository in the world, so a sound
 * signature does not say that a job is one of ours. */
#pragma once

#include "auth/jwt.h"

struct allow_list;

/* A NULL setting admits nobody. STATUS_INVALID names the entry that is not understood. */
MUST_CHECK enum status allow_list_parse(const char *setting, struct allow_list **list,
                                        struct error *error);
void allow_list_free(struct allow_list *list);

/* Whether `*` is among the entries of a setting that is understood. */
bool allow_list_has_star(const char *setting);

/* Takes the facts of struct claims. STATUS_DENIED gives the entries that would admit them. */
MUST_CHECK enum status allow_list_check(const struct allow_list *list, const json_t *facts,
                                        struct error *error);
