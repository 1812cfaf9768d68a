/* `forget-owner`: lets an owner's name be tied to another id. */
#include "cli/management_client.h"
#include "cli/terminal.h"

static enum status forget(struct management_client *client, struct error *error)
{
    if (client->operand_count == 0)
        return fail(error, STATUS_INVALID, "forget-owner needs the owner's name");
    management_client_add(client, "name", client->operands[0]);
    json_t *answer = NULL;
    enum status status = management_client_call(client, "DELETE", "/owners", "", &answer, error);
    json_decref(answer);
    if (status == STATUS_OK)
        print_line("%s now stands for whoever has that name at GitHub.", client->operands[0]);
    return status;
}

enum status command_forget_owner(const struct settings *settings, int argument_count,
                                 char **arguments, struct error *error)
{
    static const struct management_option options[] = {{0}};
    return management_client_run(&(struct management_command){options, 1, forget}, settings,
                                 argument_count, arguments, error);
}
