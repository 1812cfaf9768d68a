/* Values that would parse, but that their writer cannot have meant. Most come from env files, which
 * look like shell scripts and are read by no shell. */
#pragma once

#include "base/settings.h"

/* `value` is as it was written, in a variable or a flag. The message does not repeat it. */
MUST_CHECK enum status setting_check_for_mistakes(const struct setting *setting, const char *value,
                                                  struct error *error);
