/* A build step: prints the settings table as the end of the man page, or of the settings file. */
#include "base/settings.h"

#include <stdio.h>

enum {
    COMMENT_COLUMNS = 78,
    DESCRIPTION_MAX_BYTES = 4096,
};

static void describe(const struct setting *setting, struct buffer *text)
{
    buffer_append_text(text, setting->help);
    if (setting->choices)
        buffer_format(text, " One of: %s.", setting->choices);
    if (setting->preset || setting->otherwise) {
        buffer_format(text, " Default: %s.",
                      setting->preset ? setting->preset : setting->otherwise);
    }
    if (setting->kind == KIND_SECRET)
        buffer_format(text, " %s_FILE may name a file that holds it.", setting->name);
}

static void print_for_manual(const struct setting *setting, const char *description)
{
    printf(".TP\n.B %s\n\\&%s\n", setting->name, description);
}

static void print_for_file(const struct setting *setting, const char *description)
{
    printf("\n");
    while (*description) {
        size_t size = strlen(description);
        const char *space =
            size > COMMENT_COLUMNS ? memrchr(description, ' ', COMMENT_COLUMNS) : NULL;
        if (space)
            size = (size_t)(space - description);
        printf("# %.*s\n", (int)size, description);
        description += size + (space != NULL);
    }
    printf("#%s=\n", setting->name);
}

int main(int count, char **arguments)
{
    REQUIRE(count == 2);
    bool manual = strcmp(arguments[1], "manual") == 0;

    for (size_t index = 0; index < SETTING_COUNT; index++) {
        const struct setting *setting = &setting_table[index];
        if (index == 0 || strcmp(setting->group, setting[-1].group) != 0)
            printf(manual ? ".SS %s\n" : "\n\n### %s\n", setting->group);

        struct buffer description = buffer_with_limit(DESCRIPTION_MAX_BYTES);
        describe(setting, &description);
        (manual ? print_for_manual : print_for_file)(setting, buffer_text(&description));
        buffer_free(&description);
    }
    return fflush(stdout) != 0;
}
