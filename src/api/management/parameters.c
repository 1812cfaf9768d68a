#include "api/management/parameters.h"

#include "api/json.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

/* A list's name may be followed by [] or [0]. */
static bool answers_to(const struct parameter *parameter, const char *name)
{
    const char *rest = text_after(name, parameter->name);
    if (!rest || !*rest)
        return rest != NULL;
    return parameter->list && *rest == '[' &&
           strcmp(rest + 1 + strspn(rest + 1, "0123456789"), "]") == 0;
}

static enum status take_number(const struct parameter *parameter, const char *value,
                               struct error *error)
{
    int64_t most = parameter->most ? parameter->most : INT64_MAX;
    int64_t *number = parameter->number;
    if (parse_count(value, number) && *number >= parameter->least && *number <= most)
        return STATUS_OK;
    if (!parameter->most)
        return fail(error, STATUS_INVALID, "%s must be a whole number, %" PRId64 " or more",
                    parameter->name, parameter->least);
    return fail(error, STATUS_INVALID, "%s must be a whole number from %" PRId64 " to %" PRId64,
                parameter->name, parameter->least, most);
}

static enum status take_choice(const char *name, const char *const *choices, const char *value,
                               int *choice, struct error *error)
{
    char space[ERROR_MESSAGE_BYTES];
    struct buffer known = buffer_over(space, sizeof space);
    for (*choice = 0; choices[*choice]; ++*choice) {
        if (strcasecmp(choices[*choice], value) == 0)
            return STATUS_OK;
        buffer_format(&known, "%s%s", known.size ? ", " : "", choices[*choice]);
    }
    return fail(error, STATUS_INVALID, "%s must be one of: %s", name, space);
}

static enum status take_flag(const struct parameter *parameter, const char *value,
                             struct error *error)
{
    static const char *const choices[] = {"false", "true", NULL};
    int choice = 0;
    enum status status = take_choice(parameter->name, choices, value, &choice, error);
    *parameter->flag = choice == 1;
    return status;
}

static enum status take_item(const struct parameter *parameter, const char *value,
                             struct error *error)
{
    struct text_list *list = parameter->list;
    size_t most = parameter->most ? (size_t)parameter->most : COUNT_OF(list->items);
    if (list->count == most)
        return fail(error, STATUS_INVALID, "%s has more than %zu items", parameter->name, most);
    list->items[list->count++] = value;
    return STATUS_OK;
}

static enum status take_value(const struct parameter *parameter, const char *value,
                              struct error *error)
{
    const char *name = parameter->name;
    if (!*value)
        return fail(error, STATUS_INVALID, "%s is empty", name);
    if (strlen(value) > KEY_MAX_BYTES)
        return fail(error, STATUS_INVALID, "%s is longer than %d bytes", name, KEY_MAX_BYTES);
    if (!text_is_valid(bytes_of_text(value)))
        return fail(error, STATUS_INVALID, "%s is not valid UTF-8", name);

    if (parameter->number)
        return take_number(parameter, value, error);
    if (parameter->flag)
        return take_flag(parameter, value, error);
    if (parameter->choice)
        return take_choice(name, parameter->choices, value, parameter->choice, error);
    if (parameter->list)
        return take_item(parameter, value, error);
    int choice = 0;
    enum status status = parameter->choices
                             ? take_choice(name, parameter->choices, value, &choice, error)
                             : STATUS_OK;
    *parameter->text = parameter->choices ? parameter->choices[choice] : value;
    return status;
}

static enum status take_parameter(struct parameter_reading *reading, const char *name,
                                  const char *value)
{
    for (size_t index = 0; index < reading->count; index++) {
        const struct parameter *parameter = &reading->parameters[index];
        uint64_t bit = UINT64_C(1) << index;
        if (!answers_to(parameter, name))
            continue;
        if ((reading->given & bit) && !parameter->list)
            return fail(reading->error, STATUS_INVALID, "%s is given twice", name);
        reading->given |= bit;
        return take_value(parameter, value, reading->error);
    }
    return fail(reading->error, STATUS_INVALID, "this call has no parameter '%s'", name);
}

void parameters_take_pair(void *context, const char *name, const char *value)
{
    struct parameter_reading *reading = context;
    /* A stray & makes a pair of nothing. */
    if (reading->status == STATUS_OK && (*name || *value))
        reading->status = take_parameter(reading, name, value);
}

static void take_member(struct parameter_reading *reading, const char *name, const json_t *value)
{
    char digits[32];
    const char *text = json_string_value(value);
    if (json_is_boolean(value))
        text = json_is_true(value) ? "true" : "false";
    if (json_is_integer(value)) {
        text_format(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        text = digits;
    }
    if (text)
        parameters_take_pair(reading, name, arena_text(reading->arena, bytes_of_text(text)));
    else if (reading->status == STATUS_OK)
        reading->status = fail(reading->error, STATUS_INVALID,
                               "%s must be a string, a whole number, true or false", name);
}

static bool is_array_for_list(const struct parameter_reading *reading, const char *name,
                              const json_t *value)
{
    for (size_t index = 0; index < reading->count; index++)
        if (answers_to(&reading->parameters[index], name) && reading->parameters[index].list)
            return json_is_array(value);
    return false;
}

static void take_body(struct parameter_reading *reading, struct bytes text)
{
    json_t *body = NULL;
    reading->status = json_read_object(text, &body, reading->error);
    if (reading->status != STATUS_OK)
        return;

    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (body, name, value) {
        if (!is_array_for_list(reading, name, value)) {
            take_member(reading, name, value);
            continue;
        }
        for (size_t index = 0; index < json_array_size(value); index++)
            take_member(reading, name, json_array_get(value, index));
    }
    json_decref(body);
}

enum status parameters_finish(struct parameter_reading *reading, struct bytes body)
{
    if (reading->status == STATUS_OK && body.size > 0)
        take_body(reading, body);
    for (size_t index = 0; reading->status == STATUS_OK && index < reading->count; index++) {
        const struct parameter *parameter = &reading->parameters[index];
        if (parameter->is_required && !(reading->given >> index & 1))
            return fail(reading->error, STATUS_INVALID, "%s is missing", parameter->name);
    }
    return reading->status;
}
