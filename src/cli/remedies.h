/* What an operator can do about a failure to start. */
#pragma once

#include "base/status.h"

/* Adds the remedy to a message that is in the words of the system or of a library. */
void remedy_add(struct error *error);
