#include "cli/command.h"

#include <unistd.h>

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    return cli_run(arguments, (const char *const *)environ);
}
