/* Keys are made from patterns, so that a later run can ask for what an earlier one saved.
 *
 *   {entry}   64 hex digits fixed by the entry's number, like the hash of a lock file
 *   {group}   3 hex digits that the entry shares with one entry in 1,024
 *   {unique}  64 hex digits that no other operation of any run uses
 *
 * No key needs escaping in a URL or in JSON. */
#pragma once

#include "plan.h"

enum {
    KEY_TEXT_MAX_BYTES = 512
};

struct key {
    char text[KEY_TEXT_MAX_BYTES + 1];
    size_t length;
};

bool key_pattern_is_valid(const char *pattern);

/* Makes the plan's key number `index` for the operation that started as number `operation`. */
void key_make(struct key *key, const struct plan *plan, size_t index, uint64_t operation);
