#include "api/json.h"

#include "base/text.h"

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

enum status json_read_object(struct bytes body, json_t **object, struct error *error)
{
    json_error_t fault;
    *object = json_loadb(body.size > 0 ? body.data : "", body.size, JSON_REJECT_DUPLICATES, &fault);
    if (!*object && json_error_code(&fault) == json_error_null_character)
        return fail(error, STATUS_INVALID, "a string in the JSON body holds a NUL character");
    if (!*object)
        return fail(error, STATUS_INVALID, "the body is not valid JSON: %s", fault.text);
    if (!json_is_object(*object)) {
        json_decref(*object);
        return fail(error, STATUS_INVALID, "the body must be a JSON object");
    }
    return STATUS_OK;
}

enum status json_read_text(const json_t *value, const char *name, struct arena *arena,
                           const char **text, struct error *error)
{
    if (is_absent(value))
        *text = "";
    else if (json_is_string(value))
        *text =
            arena_text(arena, (struct bytes){json_string_value(value), json_string_length(value)});
    else
        return fail(error, STATUS_INVALID, "%s must be a string", name);
    return STATUS_OK;
}

enum status json_read_count(const json_t *value, const char *name, int64_t *count,
                            struct error *error)
{
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        *count = json_integer_value(value);
    else if (!is_absent(value) &&
             !(json_is_string(value) && parse_count(json_string_value(value), count)))
        return fail(error, STATUS_INVALID, "%s must be a whole number, 0 or more", name);
    return STATUS_OK;
}
