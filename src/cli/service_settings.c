#include "cli/service_settings.h"

#include "base/settings.h"
#include "base/text.h"

#include <unistd.h>

static bool has_one_starting(const char *const *list, const char *start)
{
    for (; *list; list++)
        if (text_after(*list, start))
            return true;
    return false;
}

bool service_is_meant(const char *const *environment, char *const *arguments)
{
    const char *const *flags = (const char *const *)arguments;
    return access(SERVICE_SETTINGS_PATH, F_OK) == 0 &&
           access(setting_table[SETTING_DATA_DIR].preset, F_OK) != 0 &&
           !has_one_starting(environment, "DATA_DIR=") && !has_one_starting(flags, "--data-dir") &&
           !has_one_starting(environment, "MANAGEMENT_API_KEY") &&
           !has_one_starting(flags, "--management-api-key");
}

static void add(struct buffer *list, const char *variable)
{
    buffer_append(list, (const void *)&variable, sizeof variable);
}

/* systemd allows blanks around a name. A comment stays, and is no setting's name. */
static const char *as_variable(char *line)
{
    char *name_end = line + strcspn(line, " \t=");
    const char *rest = name_end + strspn(name_end, " \t");
    if (*rest == '=')
        memmove(name_end, rest, strlen(rest) + 1);
    return line;
}

/* As in systemd, a value goes on past the end of its line inside quotes, or after a backslash. */
static char *take_line(char **file)
{
    char *line = *file + strspn(*file, " \t");
    bool is_comment = *line == '#' || *line == ';';
    char *end = line + strcspn(line, "=\r\n");
    end += strspn(end, "= \t");
    char *closing = !is_comment && (*end == '"' || *end == '\'') ? strchr(end + 1, *end) : NULL;
    end = closing ? closing : end;
    while (*(end += strcspn(end, "\r\n")) && !is_comment && end > line && end[-1] == '\\')
        end[-1] = end[0] = ' ';
    *file = *end ? end + 1 : NULL;
    *end = '\0';
    return line;
}

const char **service_environment(char *file, const char *const *environment)
{
    struct buffer list = buffer_with_limit(SIZE_MAX);
    add(&list, "DATA_DIR=/var/lib/actions-cached"); /* as the unit sets it */
    while (file)
        add(&list, as_variable(take_line(&file)));
    for (; *environment; environment++)
        add(&list, *environment);
    add(&list, NULL);
    return (const char **)list.data;
}
