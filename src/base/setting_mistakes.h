/* Values that would parse, but that their writer cannot have meant. Most come from env files, which
 * look like shell scripts and are read by no shell. */
#pragma once

#include "base/settings.h"

/* Each value is as it was written in a variable or a flag, or NULL. The message repeats none. */
MUST_CHECK enum status settings_check_for_mistakes(const char *const values[SETTING_COUNT],
                                                   struct error *error);
