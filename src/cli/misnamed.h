/* Variables that were probably meant as settings. The environment is shared with other programs, so
 * one of these is a warning and no more. */
#pragma once

#include "base/runtime.h"

void misnamed_variables_report(const struct runtime *runtime, const char *const *environment);
