#include "base/files.h"
#include "cli/command.h"
#include "cli/runner_folder.h"
#include "cli/server_url.h"

#include <grp.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct order {
    struct buffer url;
    bool undo;
};

static enum status take_option(void *context, int option, const char *value, struct error *error)
{
    struct order *order = context;
    if (option == 'u')
        return server_url_parse("--url", value, &order->url, error);
    order->undo = true;
    return STATUS_OK;
}

/* Jobs can write in a runner's folder, so root must not follow its links with root's rights. This
 * also gives new files the right owner. */
static enum status become_owner(const char *folder, struct error *error)
{
    struct stat file;
    if (stat(folder, &file) != 0)
        return fail_with_errno(error, "examine", folder);
    if (geteuid() == 0 && file.st_uid != 0 &&
        (setgroups(0, NULL) != 0 || setgid(file.st_gid) != 0 || setuid(file.st_uid) != 0))
        return fail_with_errno(error, "act as the owner of", folder);
    return STATUS_OK;
}

static void report(const struct order *order, const struct runner_change *change)
{
    if (change->without_hook) {
        fprintf(stderr, "Warning: the runner cannot start a hook whose path has spaces or quotes, "
                        "so jobs in a container will use GitHub's cache.\n");
    }
    if (!change->changed) {
        printf("Nothing changed: the runner is %s connected.\n", order->undo ? "not" : "already");
    } else if (order->undo) {
        printf("Disconnected. Restart the runner now: until then it cannot start jobs.\n");
    } else {
        printf("Connected to %s. Restart the runner, which reads .env only when it starts.\n",
               buffer_text(&order->url));
    }
}

static enum status carry_out(const struct order *order, const char *given_folder,
                             struct error *error)
{
    char folder[PATH_MAX];
    if (!realpath(given_folder, folder))
        return fail_with_errno(error, "find", given_folder);

    struct runner_change change;
    enum status status = become_owner(folder, error);
    if (status == STATUS_OK) {
        status = order->undo
                     ? runner_folder_disconnect(folder, &change, error)
                     : runner_folder_connect(folder, buffer_text(&order->url), &change, error);
    }
    if (status == STATUS_OK)
        report(order, &change);
    return status;
}

enum status command_connect_runner(const struct settings *settings, int argument_count,
                                   char **arguments, struct error *error)
{
    (void)settings;
    static const struct option options[] = {
        {"url", required_argument, NULL, 'u'}, {"undo", no_argument, NULL, 'x'}, {0}};
    struct order order = {.url = buffer_with_limit(SERVER_URL_MAX_BYTES)};
    int operand = 0;
    enum status status =
        options_read(argument_count, arguments, options, take_option, &order, &operand, error);
    if (status == STATUS_OK && (operand != argument_count - 1 || !(order.undo || order.url.size)))
        status = fail(error, STATUS_INVALID, "give --url URL or --undo, and the runner's folder");
    if (status == STATUS_OK)
        status = carry_out(&order, arguments[operand], error);
    buffer_free(&order.url);
    return status;
}
