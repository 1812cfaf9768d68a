/* What every module is handed in place of globals. It outlives them all. */
#pragma once

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/settings.h"

struct runtime {
    const struct settings *settings;
    const struct clock *clock;
    struct log *log;
    struct metrics *metrics;
};
