/* On one host no save waits for the disk. Payloads are synced in the background, and a watermark in
 * the database says how far. While the same kernel runs, the rest is safe in its page cache; under
 * another, it may be anything, and is dropped. */
#pragma once

#include "engine/state.h"

MUST_CHECK enum status payloads_recover(struct engine *engine, struct error *error);
MUST_CHECK background_step payloads_sync;
