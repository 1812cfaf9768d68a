/* A subcommand that is a call of the management API: its options become the call's parameters,
 * and the server judges their values. */
#pragma once

#include "cli/command.h"

#include <jansson.h>

struct management_client {
    const struct settings *settings;
    struct buffer query; /* "&name=value" for each parameter */
    char **operands;
    int operand_count;
    const char *source;
    bool as_json;
    bool is_dry_run;
    bool is_confirmed;
    bool takes_all;
};

enum management_option_kind {
    OPTION_TEXT,
    OPTION_BRANCH, /* sent as its ref */
    OPTION_AGE,    /* sent as the time that long ago */
    OPTION_SOURCE, /* another server's URL, which is not sent */
    /* These take no value, and set a member of the client. */
    OPTION_JSON,
    OPTION_DRY_RUN,
    OPTION_YES,
    OPTION_ALL,
};

struct management_option {
    const char *name;
    enum management_option_kind kind;
    const char *parameter;
};

struct management_command {
    const struct management_option *options; /* ends with a zeroed one */
    int most_operands;
    enum status (*run)(struct management_client *client, struct error *error);
};

/* Reads the command line and runs the command. */
MUST_CHECK enum status management_client_run(const struct management_command *command,
                                             const struct settings *settings, int argument_count,
                                             char **arguments, struct error *error);

void management_client_add(struct management_client *client, const char *parameter,
                           const char *value);

/* `more` is further parameters, in the form of the query. The caller releases the answer. */
MUST_CHECK enum status management_client_call(const struct management_client *client,
                                              const char *method, const char *path,
                                              const char *more, json_t **answer,
                                              struct error *error);

/* GETs the path, and prints the answer: as JSON if that is asked for, and else with `print`. */
typedef void answer_printer(const json_t *answer);
MUST_CHECK enum status management_client_show(const struct management_client *client,
                                              const char *path, const char *more,
                                              answer_printer *print, json_t **answer,
                                              struct error *error);

/* Ends a subcommand whose answer, already printed, is no. */
static inline enum status answer_is_no(struct error *error)
{
    error->message[0] = '\0';
    return STATUS_ABSENT;
}
