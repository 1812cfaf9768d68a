#include "base/duration.h"

#include "base/clock.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum status duration_parse(const char *text, int64_t *milliseconds, struct error *error)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } units[] = {
        {"", SECOND_MS}, {"s", SECOND_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS}};

    char *unit = NULL;
    int64_t count = strtoll(text, &unit, 10);
    for (size_t index = 0; index < COUNT_OF(units) && count > 0; index++)
        if (strcasecmp(unit, units[index].name) == 0 &&
            !__builtin_mul_overflow(count, units[index].milliseconds, milliseconds))
            return STATUS_OK;
    return fail(error, STATUS_INVALID, "'%s' is not a time such as 90s, 30m, 24h or 7d", text);
}

enum status age_parse(const char *text, int64_t *milliseconds, struct error *error)
{
    enum status status = duration_parse(text, milliseconds, error);
    if (status != STATUS_OK)
        return status;
    /* Whoever means 30 days, or 3 months, must not delete all but the last few minutes. */
    char last = text[strlen(text) - 1];
    if (isdigit((uint8_t)last))
        return fail(error, STATUS_INVALID, "'%s' needs a unit, as in %sd or %sh", text, text, text);
    if (last == 'M')
        return fail(error, STATUS_INVALID, "'%s' is unclear: write minutes as m, months in days",
                    text);
    return STATUS_OK;
}
