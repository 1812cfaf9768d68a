#include "cli/management_client.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"
#include "cli/local_server.h"
#include "cli/terminal.h"

enum {
    MOST_OPTIONS = 24,
    /* Past the characters that getopt returns for a fault. */
    FIRST_OPTION = 256,
};

struct reading {
    const struct management_command *command;
    struct management_client *client;
};

void management_client_add(struct management_client *client, const char *parameter,
                           const char *value)
{
    buffer_format(&client->query, "&%s=", parameter);
    buffer_append_url_escaped(&client->query, value, "");
}

static enum status add_age(struct management_client *client, const struct management_option *option,
                           const char *value, struct error *error)
{
    int64_t age = 0;
    if (age_parse(value, &age, error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "--%s: %s", option->name, error->message);

    int64_t time = clock_now(&(struct clock){0}) - age;
    management_client_add(client, option->parameter, "");
    buffer_append_number(&client->query, time > 1 ? time : 1);
    return STATUS_OK;
}

static enum status take_option(void *context, int number, const char *value, struct error *error)
{
    const struct reading *reading = context;
    const struct management_option *option = &reading->command->options[number - FIRST_OPTION];
    struct management_client *client = reading->client;
    if (value && !*value)
        return fail(error, STATUS_INVALID, "--%s is empty", option->name);

    client->as_json |= option->kind == OPTION_JSON;
    client->is_dry_run |= option->kind == OPTION_DRY_RUN;
    client->is_confirmed |= option->kind == OPTION_YES;
    client->takes_all |= option->kind == OPTION_ALL;
    if (option->kind == OPTION_SOURCE)
        client->source = value;
    if (!value || option->kind == OPTION_SOURCE)
        return STATUS_OK;
    if (option->kind == OPTION_AGE)
        return add_age(client, option, value, error);
    management_client_add(client, option->parameter,
                          option->kind == OPTION_BRANCH ? "refs/heads/" : "");
    buffer_append_url_escaped(&client->query, value, "");
    return STATUS_OK;
}

/* The server's message starts with a parameter's name. This puts the option's name there. */
static void name_option(const struct management_option *options, struct error *error)
{
    for (const struct management_option *option = options; option->name; option++) {
        const char *rest = option->parameter ? text_after(error->message, option->parameter) : NULL;
        if (rest && *rest == ' ') {
            error_describe(error, "--%s%s", option->name, rest);
            return;
        }
    }
}

enum status management_client_run(const struct management_command *command,
                                  const struct settings *settings, int argument_count,
                                  char **arguments, struct error *error)
{
    struct option known[MOST_OPTIONS + 1] = {0};
    for (int index = 0; command->options[index].name; index++) {
        REQUIRE(index < MOST_OPTIONS);
        const struct management_option *option = &command->options[index];
        known[index] =
            (struct option){option->name, option->parameter ? required_argument : no_argument, NULL,
                            FIRST_OPTION + index};
    }
    struct management_client client = {.settings = settings, .query = buffer_with_limit(SIZE_MAX)};
    int first_operand = argument_count;
    struct option_reader reader = {known, take_option, &(struct reading){command, &client},
                                   &first_operand};
    enum status status = options_read(argument_count, arguments, reader, error);
    client.operands = arguments + first_operand;
    client.operand_count = argument_count - first_operand;
    if (status == STATUS_OK && client.operand_count > command->most_operands)
        status = fail(error, STATUS_INVALID, "'%s' is not expected: see --help",
                      client.operands[command->most_operands]);
    if (status == STATUS_OK)
        status = command->run(&client, error);
    if (status == STATUS_INVALID)
        name_option(command->options, error);
    buffer_free(&client.query);
    return status;
}

enum status management_client_call(const struct management_client *client, const char *method,
                                   const char *path, const char *more, json_t **answer,
                                   struct error *error)
{
    struct buffer target = buffer_with_limit(SIZE_MAX);
    buffer_format(&target, "%s%s%s", path, buffer_text(&client->query), more);
    char *first_parameter = strchr(target.data, '&');
    if (first_parameter)
        *first_parameter = '?';
    *answer = NULL;
    enum status status =
        management_call(client->settings, method, target.data, NULL, answer, error);
    buffer_free(&target);
    return status;
}

enum status management_client_show(const struct management_client *client, const char *path,
                                   const char *more, answer_printer *print, json_t **answer,
                                   struct error *error)
{
    enum status status = management_client_call(client, "GET", path, more, answer, error);
    if (status == STATUS_OK)
        (client->as_json ? print_json : print)(*answer);
    return status;
}
