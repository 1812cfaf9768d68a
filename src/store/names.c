#include "store/names.h"

#include "base/text.h"

#include <endian.h>

#define MERGED_SUFFIX "/merged"
#define PARTS_INFIX "/" PARTS_FOLDER "/"

struct object_name name_location(struct location_id location)
{
    struct object_name name;
    hex_encode(BYTES_OF(location), name.text);
    return name;
}

struct object_name name_object(struct location_id location, int64_t name)
{
    struct object_name whole = name_location(location);
    char *end = whole.text + LOCATION_NAME_LENGTH;
    if (name == MERGED_OBJECT) {
        memcpy(end, MERGED_SUFFIX, sizeof MERGED_SUFFIX);
        return whole;
    }
    uint64_t digits = htobe64((uint64_t)name);
    hex_encode(BYTES_OF(digits), mempcpy(end, PARTS_INFIX, strlen(PARTS_INFIX)));
    return whole;
}

const char *parse_location_name(const char *text, struct location_id *location)
{
    char digits[LOCATION_NAME_LENGTH + 1] = {0};
    memcpy(digits, text, strnlen(text, LOCATION_NAME_LENGTH));
    return hex_decode(digits, location, sizeof *location) ? text + LOCATION_NAME_LENGTH : NULL;
}

bool parse_object_name(const char *text, struct location_id *location, int64_t *name)
{
    const char *rest = parse_location_name(text, location);
    if (!rest)
        return false;
    if (strcmp(rest, MERGED_SUFFIX) == 0) {
        *name = MERGED_OBJECT;
        return true;
    }
    const char *part = text_after(rest, PARTS_INFIX);
    uint64_t digits = 0;
    if (!part || !hex_decode(part, &digits, sizeof digits))
        return false;
    *name = (int64_t)be64toh(digits);
    return *name > 0;
}

bool parse_own_name(const char *text, struct location_id *location)
{
    const char *dot = strchrnul(text, '.');
    if (*dot && (!dot[1] || dot[1 + strspn(dot + 1, "0123456789abcdef-")]))
        return false;
    struct object_name object;
    int64_t name;
    return text_format(object.text, sizeof object.text, "%.*s", (int)(dot - text), text) &&
           parse_object_name(object.text, location, &name);
}
