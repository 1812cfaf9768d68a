/* The RS256 keys of one JSON Web Key Set. It never changes once it is read. */
#pragma once

#include "auth/jwt.h"

struct key_set;

/* Passes over keys of other kinds, and weak ones. STATUS_INVALID if none is left. */
MUST_CHECK enum status key_set_parse(struct bytes document, struct key_set **set,
                                     struct error *error);
void key_set_free(struct key_set *set);

/* Picks the key by `kid`, or without that by `x5t`. `set` may be NULL.
 *   STATUS_ABSENT           no such key
 *   STATUS_UNAUTHENTICATED  the key did not sign this token */
MUST_CHECK enum status key_set_verify(const struct key_set *set, const struct jwt *jwt,
                                      struct error *error);

/* Whether every key of `former`, which may be NULL, is still in `set`. */
bool key_set_keeps(const struct key_set *set, const struct key_set *former);
