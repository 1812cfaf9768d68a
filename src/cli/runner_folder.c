/* Node will not start without its preload, so .env never names a file that is missing: connecting
 * writes .env last, and disconnecting writes it first. */
#include "cli/runner_folder.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/runner_environment.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUR_FOLDER "actions-cached"
#define PRELOAD OUR_FOLDER "/preload.cjs"
#define PATCHER OUR_FOLDER "/patch-actions.cjs"
#define HOOK OUR_FOLDER "/job-started.sh"

/* conf/runner/, as the build embeds it. */
extern const char runner_preload[], runner_patcher[], runner_hook[];

static const struct {
    const char *name;
    const char *text;
    mode_t mode;
} our_files[] = {
    {PRELOAD, runner_preload, 0644},
    {PATCHER, runner_patcher, 0644},
    {HOOK, runner_hook, 0755},
};

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path path_in(const char *folder, const char *name)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static enum status write_if_different(const char *path, struct bytes wanted, mode_t mode,
                                      struct runner_change *change, struct error *error)
{
    struct buffer present = buffer_with_limit(wanted.size);
    bool same = file_read(path, &present, error) == STATUS_OK && present.size == wanted.size &&
                memcmp(buffer_text(&present), wanted.data, wanted.size) == 0;
    buffer_free(&present);
    if (same)
        return STATUS_OK;
    change->changed = true;
    return file_replace(path, wanted, mode, error);
}

static enum status read_environment(const char *folder, struct runner_environment *environment,
                                    struct error *error)
{
    environment->text = buffer_with_limit(RUNNER_ENVIRONMENT_MAX_BYTES);
    if (access(path_in(folder, "run.sh").text, F_OK) != 0)
        return fail(error, STATUS_ABSENT, "%s is not a runner's folder: it has no run.sh", folder);

    enum status status = file_read(path_in(folder, ".env").text, &environment->text, error);
    environment->exists = status == STATUS_OK;
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

/* Keeps the file's mode, and writes through a link. */
static enum status write_environment(const char *folder,
                                     const struct runner_environment *environment,
                                     struct runner_change *change, struct error *error)
{
    struct path path = path_in(folder, ".env");
    struct path target;
    struct stat file;
    bool present = realpath(path.text, target.text) && stat(target.text, &file) == 0;

    if (environment->exists) {
        struct bytes text = bytes_of_text(buffer_text(&environment->text));
        return present ? write_if_different(target.text, text, file.st_mode & 0777, change, error)
                       : write_if_different(path.text, text, 0644, change, error);
    }
    change->changed = present;
    return !present || unlink(path.text) == 0 ? STATUS_OK
                                              : fail_with_errno(error, "remove", path.text);
}

static enum status install_files(const char *folder, struct runner_change *change,
                                 struct error *error)
{
    struct path ours = path_in(folder, OUR_FOLDER);
    if (mkdir(ours.text, 0755) != 0 && errno != EEXIST)
        return fail_with_errno(error, "make", ours.text);

    enum status status = STATUS_OK;
    for (size_t index = 0; index < COUNT_OF(our_files) && status == STATUS_OK; index++) {
        status = write_if_different(path_in(folder, our_files[index].name).text,
                                    bytes_of_text(our_files[index].text), our_files[index].mode,
                                    change, error);
    }
    return status;
}

/* Whatever else the owner has put in our folder stays, and the folder with it. */
static enum status remove_files(const char *folder, struct runner_change *change,
                                struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(our_files); index++) {
        struct path path = path_in(folder, our_files[index].name);
        if (unlink(path.text) == 0)
            change->changed = true;
        else if (errno != ENOENT && errno != ENOTDIR)
            return fail_with_errno(error, "remove", path.text);
    }
    rmdir(path_in(folder, OUR_FOLDER).text);
    return STATUS_OK;
}

enum status runner_folder_connect(const char *folder, const char *url, struct runner_change *change,
                                  struct error *error)
{
    /* The runner puts a hook's path on a command line without quoting it. */
    *change = (struct runner_change){.without_hook = strpbrk(folder, " \t\"'\\") != NULL};
    struct path preload = path_in(folder, PRELOAD);
    struct path hook = path_in(folder, HOOK);
    struct runner_connection connection = {url, preload.text,
                                           change->without_hook ? NULL : hook.text};
    bool had_files = access(path_in(folder, OUR_FOLDER).text, F_OK) == 0;

    struct runner_environment environment;
    enum status status = read_environment(folder, &environment, error);
    if (status == STATUS_OK)
        status = runner_environment_connect(&environment, &connection, error);
    if (status == STATUS_OK)
        status = install_files(folder, change, error);
    if (status == STATUS_OK)
        status = write_environment(folder, &environment, change, error);
    buffer_free(&environment.text);

    struct error leftover;
    if (status != STATUS_OK && !had_files && remove_files(folder, change, &leftover) != STATUS_OK)
        error_describe(error, "%s; %s", error->message, leftover.message);
    return status;
}

enum status runner_folder_disconnect(const char *folder, struct runner_change *change,
                                     struct error *error)
{
    *change = (struct runner_change){0};
    struct runner_environment environment;
    enum status status = read_environment(folder, &environment, error);
    if (status == STATUS_OK)
        status = runner_environment_disconnect(&environment, error);
    if (status == STATUS_OK && strstr(buffer_text(&environment.text), PRELOAD)) {
        status = fail(error, STATUS_CONFLICT,
                      "a line of .env outside our block names " PRELOAD ": take it out first");
    }
    if (status == STATUS_OK)
        status = write_environment(folder, &environment, change, error);
    if (status == STATUS_OK)
        status = remove_files(folder, change, error);
    buffer_free(&environment.text);
    return status;
}
