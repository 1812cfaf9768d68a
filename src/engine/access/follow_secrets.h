/* The part of TASK_CHECK_DATABASE that learns of rotations. */
#pragma once

#include "engine/state.h"

MUST_CHECK enum status secrets_follow(struct engine *engine, struct error *error);
