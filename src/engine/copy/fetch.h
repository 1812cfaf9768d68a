/* Reading one entry's payload from the source of a copy. */
#pragma once

#include "engine/copy.h"
#include "engine/save/whole_save.h"

/* Writes it to the save, and ends that. STATUS_ABSENT if the source no longer has it, and
 * STATUS_DAMAGED if what came is not known to be the whole payload. */
MUST_CHECK enum status copy_fetch(const struct copy *copy, const struct copied_entry *entry,
                                  struct whole_save *save, struct error *error);
