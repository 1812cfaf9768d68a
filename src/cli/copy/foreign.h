/* github-actions-cache-server as the source of a copy. Both are as in source.h. */
#pragma once

#include "cli/copy/source.h"

MUST_CHECK enum status foreign_open(struct copy_source *source, struct error *error);
MUST_CHECK enum status foreign_next(struct copy_source *source, json_t *entries,
                                    struct error *error);
