/* `connect-runner` becomes the script that the server gives at /connect.sh. */
#include "api/connect_script.h"
#include "base/files.h"
#include "cli/command.h"

#include <unistd.h>

struct choice {
    const char *url;
    const char *tools;
    bool undo;
};

static enum status take_option(void *context, int option, const char *value, struct error *error)
{
    (void)error;
    struct choice *choice = context;
    if (option == 'u')
        choice->url = value;
    else if (option == 't')
        choice->tools = value;
    else
        choice->undo = true;
    return STATUS_OK;
}

enum status command_connect_runner(const struct settings *settings, int argument_count,
                                   char **arguments, struct error *error)
{
    (void)settings;
    static const struct option options[] = {{"url", required_argument, NULL, 'u'},
                                            {"tools", required_argument, NULL, 't'},
                                            {"undo", no_argument, NULL, 'x'},
                                            {0}};
    struct choice choice = {.url = "", .tools = ""};
    int operand = 0;
    struct option_reader reader = {options, take_option, &choice, &operand};
    enum status status = options_read(argument_count, arguments, reader, error);
    if (status != STATUS_OK)
        return status;
    if (operand != argument_count - 1 || !(choice.undo || *choice.url))
        return fail(error, STATUS_INVALID, "give --url URL or --undo, and the runner's folder");

    struct buffer script = buffer_with_limit(SIZE_MAX);
    connect_script_append(&script, choice.url);
    execl("/bin/sh", "sh", "-c", buffer_text(&script), "connect.sh", arguments[operand], "--tools",
          choice.tools, choice.undo ? "--undo" : NULL, NULL);
    status = fail_with_errno(error, "run", "/bin/sh");
    buffer_free(&script);
    return status;
}
