#include "cli/help.h"

#include "cli/command.h"

enum {
    LINE_COLUMNS = 96,
    HELP_INDENT = 6,
};

static const char rules[] =
    "Each setting is an environment variable, or a flag that overrides it: DATA_DIR is --data-dir. "
    "An empty value is unset. Write sizes as 500GiB or 2TB. To read a secret from a file, add "
    "_FILE to its name. The exit status is 2 for a bad value, 1 for any other failure, and 3 when "
    "a subcommand's answer is no.";

static const char *const kind_names[] = {
    [KIND_TEXT] = "text",   [KIND_SECRET] = "secret",    [KIND_URL] = "URL",
    [KIND_CHOICE] = "",     [KIND_FLAG] = "true, false", [KIND_PRESENCE] = "any",
    [KIND_COUNT] = "count", [KIND_FRACTION] = "number",  [KIND_SIZE] = "size",
};

static const struct {
    const char *name;
    const char *arguments;
    const char *help;
} usages[] = {
#define COMMAND_USAGE(function, name, arguments, help) {name, arguments, help},
    COMMANDS(COMMAND_USAGE)
#undef COMMAND_USAGE
};

static void append_paragraph(struct buffer *text, const char *words, int indent)
{
    while (*words) {
        size_t size = strlen(words);
        size_t room = LINE_COLUMNS - (size_t)indent;
        const char *last_space = size > room ? memrchr(words, ' ', room + 1) : NULL;
        size = last_space ? (size_t)(last_space - words) : size;
        buffer_format(text, "%*s%.*s\n", indent, "", (int)size, words);
        words += size + (last_space != NULL);
    }
}

static bool starts_group(const struct setting *setting)
{
    return setting == setting_table || strcmp(setting[-1].group, setting->group) != 0;
}

static void append_values(struct buffer *text, const struct setting *setting)
{
    buffer_append_text(text, setting->choices ? setting->choices : kind_names[setting->kind]);
    if (setting->most)
        buffer_format(text, ", %jd to %jd", (intmax_t)setting->least, (intmax_t)setting->most);
}

static void append_setting(struct buffer *text, const struct setting *setting)
{
    if (starts_group(setting))
        buffer_format(text, "\n%s:\n", setting->group);
    buffer_format(text, "  %s, ", setting->name);
    setting_append_flag(setting, text);
    buffer_append_text(text, " (");
    append_values(text, setting);
    buffer_append_text(text, ")\n");
    append_paragraph(text, setting->help, HELP_INDENT);
    const char *usual = setting->preset ? setting->preset : setting->otherwise;
    if (usual)
        buffer_format(text, "%*sDefault: %s\n", HELP_INDENT, "", usual);
}

void help_append_text(const char *command_name, struct buffer *text)
{
    buffer_append_text(text, "Usage:\n");
    for (size_t index = 0; index < COUNT_OF(usages); index++) {
        if (!command_name || strcmp(command_name, usages[index].name) == 0) {
            buffer_format(text, "  actions-cached %s%s%s\n", usages[index].name,
                          *usages[index].arguments ? " " : "", usages[index].arguments);
            append_paragraph(text, usages[index].help, HELP_INDENT);
        }
    }
    if (command_name && strcmp(command_name, usages[0].name) != 0) {
        buffer_append_text(text,
                           "\nIt takes the server's settings too: see actions-cached --help.\n");
        return;
    }
    buffer_append_text(text, "  actions-cached --help | --help=markdown | --version\n\n");
    append_paragraph(text, rules, 0);
    for (size_t id = 0; id < SETTING_COUNT; id++)
        append_setting(text, &setting_table[id]);
}

static void append_prose(struct buffer *text, const char *prose)
{
    for (; prose && *prose; prose++)
        buffer_format(text, "%s%c", strchr("*<|", *prose) ? "\\" : "", *prose);
}

static void append_row(struct buffer *text, const struct setting *setting)
{
    if (starts_group(setting))
        buffer_format(text, "\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n",
                      setting->group);
    buffer_format(text, "| `%s`%s | ", setting->name,
                  setting->kind == KIND_SECRET ? " (secret)" : "");
    if (setting->preset)
        buffer_format(text, "`%s`", setting->preset);
    append_prose(text, setting->otherwise);
    buffer_append_text(text, " | ");
    append_prose(text, setting->help);
    if (setting->choices)
        buffer_format(text, " One of: %s.", setting->choices);
    buffer_append_text(text, " |\n");
}

void help_append_markdown(struct buffer *text)
{
    buffer_append_text(text, "<!-- Made from include/base/settings.h: actions-cached "
                             "--help=markdown > docs/configuration.md -->\n\n# Configuration\n\n");
    append_paragraph(text, rules, 0);
    buffer_append_text(text,
                       "\n`actions-cached --help` also gives each setting's type and range.\n");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        append_row(text, &setting_table[id]);
}
