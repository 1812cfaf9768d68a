/* The names that every store gives its objects, below its root folder or prefix. */
#pragma once

#include "base/payload.h"

/* Neither can be taken for a location, which is 32 hexadecimal digits. */
#define MARKER_NAME "actions-cached.marker"
#define PROBE_NAME "actions-cached.probe"

#define PARTS_FOLDER "parts"

enum {
    LOCATION_NAME_LENGTH = 2 * sizeof(struct location_id),
    OBJECT_NAME_BYTES = 64,
};

struct object_name {
    char text[OBJECT_NAME_BYTES];
};

/* `<location>` */
struct object_name name_location(struct location_id location);
/* `<location>/merged` or `<location>/parts/<name>` */
struct object_name name_object(struct location_id location, int64_t name);

/* What follows the location with which `text` starts, or NULL if it starts with none. */
const char *parse_location_name(const char *text, struct location_id *location);
/* True if `text` is just what name_object gives. */
bool parse_object_name(const char *text, struct location_id *location, int64_t *name);
/* True also for an object's temporary name, which adds a dot, then hexadecimal digits and dashes.
 * Nothing else is ours to remove, for others too name their folders by 32 digits. */
bool parse_own_name(const char *text, struct location_id *location);
