#include "cli/command.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/remedies.h"
#include "cli/service_settings.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_FAILED = 1,
    EXIT_BAD_VALUE = 2,
    EXIT_ANSWER_IS_NO = 3,
    SETTINGS_FILE_MAX_BYTES = MIB,
};

struct command {
    const char *name;
    command_function *run;
};

static const struct command commands[] = {
#define COMMAND_ROW(function, name, ...) {name, function},
    COMMANDS(COMMAND_ROW)
#undef COMMAND_ROW
};

/* NULL if there is none. `name` may be NULL. */
static const struct command *find_command(const char *name)
{
    for (size_t index = 0; name && index < COUNT_OF(commands); index++)
        if (strcmp(commands[index].name, name) == 0)
            return &commands[index];
    return NULL;
}

/* Answers --help and --version, which work whatever the settings are. */
static bool describe_self(char **arguments, struct buffer *text)
{
    for (char **next = arguments; *next && text->size == 0; next++)
        if (strcmp(*next, "--help") == 0 || strcmp(*next, "-h") == 0 ||
            (next == arguments && strcmp(*next, "help") == 0))
            help_append_text(find_command(*arguments) ? *arguments : NULL, text);
        else if (strcmp(*next, "--help=markdown") == 0)
            help_append_markdown(text);
        else if (next == arguments && strcmp(*next, "--version") == 0)
            buffer_append_text(text, "actions-cached " PRODUCT_VERSION "\n");
    return text->size > 0;
}

/* The program's own name stands in for that of a subcommand that is left out. */
static enum status dispatch(const struct settings *settings, char **arguments, struct error *error)
{
    const struct command *command = &commands[0];
    if (arguments[1] && arguments[1][0] != '-')
        command = find_command(*++arguments);
    if (!command)
        return fail(error, STATUS_INVALID, "there is no subcommand '%s': see --help", *arguments);
    int count = 0;
    while (arguments[count])
        count++;
    return command->run(settings, count, arguments, error);
}

/* A caller who cannot read the service's file is told so when the management key is needed. */
static enum status load_as_service(struct settings *settings, const char *const *environment,
                                   char **arguments, struct error *error)
{
    struct buffer file = buffer_with_limit(SETTINGS_FILE_MAX_BYTES);
    bool is_read = file_read(SERVICE_SETTINGS_PATH, &file, error) == STATUS_OK;
    const char **variables = service_environment(is_read ? file.data : NULL, environment);
    enum status status = settings_load(settings, variables, arguments, error);
    free((void *)variables);
    buffer_free(&file);
    return status;
}

/* Whether the command line names a subcommand that is not the server itself. */
static bool names_client(char **arguments)
{
    const struct command *command = find_command(arguments[1]);
    return command && command->run != command_serve;
}

static enum status run(char **arguments, const char *const *environment, struct error *error)
{
    struct buffer description = buffer_with_limit(SIZE_MAX);
    if (describe_self(arguments + 1, &description)) {
        (void)fputs(description.data, stdout);
        buffer_free(&description);
        return STATUS_OK;
    }
    struct settings settings;
    bool is_client = names_client(arguments);
    enum status status = is_client && service_is_meant(environment, arguments)
                             ? load_as_service(&settings, environment, arguments + 1, error)
                             : settings_load(&settings, environment, arguments + 1, error);
    if (status == STATUS_OK)
        status = dispatch(&settings, arguments, error);
    if (status != STATUS_OK && !is_client)
        remedy_add(error);
    settings_free(&settings);
    return status;
}

int cli_run(char **arguments, const char *const *environment)
{
    struct error error;
    enum status status = run(arguments, environment, &error);
    if (status == STATUS_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = fail_with_errno(&error, "write to", "standard output");
    if (status == STATUS_OK)
        return 0;
    if (status == STATUS_ABSENT && !*error.message)
        return EXIT_ANSWER_IS_NO;
    (void)fprintf(stderr, "actions-cached: %s\n", error.message);
    return status == STATUS_INVALID ? EXIT_BAD_VALUE : EXIT_FAILED;
}

enum status options_read(int argument_count, char **arguments, struct option_reader reader,
                         struct error *error)
{
    static const struct option no_options[] = {{0}};
    const struct option *options = reader.options ? reader.options : no_options;
    optind = 0;
    for (int option; (option = getopt_long(argument_count, arguments, ":", options, NULL)) != -1;) {
        /* What follows an equals sign may be a secret. */
        const char *word = arguments[optind - 1];
        int name_size = (int)strcspn(word, "=");
        if (option == ':')
            return fail(error, STATUS_INVALID, "%s needs a value", word);
        if (option == '?' && !text_after(word, "--"))
            return fail(error, STATUS_INVALID, "there is no option -%c: see --help", optopt);
        if (option == '?') {
            return fail(error, STATUS_INVALID, "%.*s %s: see --help", name_size, word,
                        optopt ? "takes no value" : "is not an option here");
        }
        enum status status = reader.take(reader.context, option, optarg, error);
        if (status != STATUS_OK)
            return status;
    }
    if (reader.first_operand)
        *reader.first_operand = optind;
    else if (optind < argument_count)
        return fail(error, STATUS_INVALID, "'%s' is not expected: see --help", arguments[optind]);
    return STATUS_OK;
}
