/* `cleanup`: runs the sweeps now, and says what they freed. */
#include "cli/management_client.h"
#include "cli/terminal.h"

static void print_cleanup(const json_t *answer)
{
    static const struct column columns[] = {
        {"JOB", "name", COLUMN_TEXT},
        {"ITEMS", "items", COLUMN_COUNT},
        {"SIZE", "bytes", COLUMN_SIZE},
    };
    print_table(columns, COUNT_OF(columns), json_object_get(answer, "jobs"));
    putchar('\n');
    print_line("Freed %s.", phrase_of_size(number_in(answer, "freedBytes")).text);
    if (number_in(answer, "heldBytes") > 0)
        print_line("Another %s of removed entries is kept for their downloads, and is freed later.",
                   phrase_of_size(number_in(answer, "heldBytes")).text);
}

static enum status clean_up(struct management_client *client, struct error *error)
{
    json_t *answer = NULL;
    enum status status = management_client_call(client, "POST", "/cleanup", "", &answer, error);
    if (status == STATUS_OK)
        (client->as_json ? print_json : print_cleanup)(answer);
    json_decref(answer);
    return status;
}

enum status command_cleanup(const struct settings *settings, int argument_count, char **arguments,
                            struct error *error)
{
    static const struct management_option options[] = {
        {"job", OPTION_TEXT, "job"}, {"json", OPTION_JSON, NULL}, {0}};
    return management_client_run(&(struct management_command){options, 0, clean_up}, settings,
                                 argument_count, arguments, error);
}
