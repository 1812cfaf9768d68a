/* Where the settings say that the store is, as text that an operator would recognise. */
#pragma once

#include "base/settings.h"

struct store_address {
    char text[1024];
};

/* Call it once the store is open. It holds no secret. */
struct store_address store_address(const struct settings *settings);
