/* Any text is given to every setting and to the lists of repositories, and is read as a length of
 * time and as the service's file. It is refused by the setting's name, or is shown in a form that
 * means the same. It names no file, so none is read. */
#include "base/duration.h"
#include "base/setting_mistakes.h"
#include "base/text.h"
#include "cli/service_settings.h"
#include "engine/patterns.h"

#include <stdlib.h>

static void try_value(enum setting_id id, const char *value)
{
    const struct setting *setting = &setting_table[id];
    struct settings first = {0};
    struct settings second = {0};
    struct buffer shown = buffer_with_limit(SIZE_MAX);
    struct error error;
    if (settings_set(&first, id, value, &error) != STATUS_OK)
        REQUIRE(text_after(error.message, setting->name) && !first.given[id]);
    settings_append_value(&first, id, &shown);
    if (first.given[id] && (setting->kind == KIND_COUNT || setting->kind == KIND_SIZE)) {
        REQUIRE(settings_set(&second, id, shown.data, &error) == STATUS_OK);
        REQUIRE(memcmp((char *)&first + setting->offset, (char *)&second + setting->offset,
                       sizeof(int64_t)) == 0);
    }
    buffer_free(&shown);
    settings_free(&first);
    settings_free(&second);
}

static void try_duration(const char *text)
{
    int64_t duration = 0;
    int64_t age = 0;
    struct error error;
    bool is_duration = duration_parse(text, &duration, &error) == STATUS_OK;
    REQUIRE(!is_duration || duration > 0);
    if (age_parse(text, &age, &error) == STATUS_OK)
        REQUIRE(is_duration && age == duration);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = buffer_with_limit(size);
    buffer_append(&text, data, size);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        try_value(id, text.data);
    struct pattern_list list = {0};
    struct error error;
    if (allow_list_parse(text.data, &list, &error) == STATUS_OK)
        for (size_t index = 0; index < list.count; index++)
            REQUIRE(pattern_matches(&list.items[index], (struct candidate){"", "", NULL}) ==
                    (list.items[index].kind == PATTERN_ANY));
    pattern_list_free(&list);
    (void)!read_only_list_parse(text.data, &list, &error);
    pattern_list_free(&list);
    try_duration(text.data);
    const char *const values[SETTING_COUNT] = {[SETTING_DATA_DIR] = text.data};
    if (settings_check_for_mistakes(values, &error) != STATUS_OK)
        REQUIRE(text_after(error.message, "DATA_DIR"));

    const char **variables = service_environment(text.data, (const char *[]){NULL});
    for (const char **next = variables; *next; next++)
        REQUIRE(!strpbrk(*next, "\r\n") || strpbrk(*next, "\"'"));
    free((void *)variables);
    buffer_free(&text);
    return 0;
}
