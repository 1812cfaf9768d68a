/* What the server checks and says about its settings as it starts. */
#pragma once

#include "base/runtime.h"

/* The checks that only serving needs. They touch neither the database nor the store. */
MUST_CHECK enum status start_up_check(const struct settings *settings, struct error *error);

/* Logs the settings that were given, with secrets hidden, and warns of risky ones. */
void start_up_report(const struct runtime *runtime);
