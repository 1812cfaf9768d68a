#include "api/actions/block_list.h"
#include "base/limits.h"
#include "support/fixture.h"

#include <stdlib.h>

static void names_keep_their_order_and_their_repeats(void **state)
{
    (void)state;
    const char *document = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<BlockList>\n"
                           "  <Latest>b+/=</Latest><Uncommitted>\n a </Uncommitted>"
                           "<Committed>b&#43;/=</Committed></BlockList>";
    struct arena arena = {0};
    struct listed_blocks list;
    struct error error;
    assert_ok(block_list_parse(bytes_of_text(document), &arena, &list, &error), &error);
    assert_int_equal(list.count, 3);
    assert_string_equal(list.names[0], "b+/=");
    assert_string_equal(list.names[1], "a");
    assert_string_equal(list.names[2], "b+/=");

    assert_ok(block_list_parse(bytes_of_text("<BlockList/>"), &arena, &list, &error), &error);
    assert_int_equal(list.count, 0);
    arena_clear(&arena);
}

static void what_is_not_a_block_list_is_refused(void **state)
{
    (void)state;
    static const char *const documents[] = {
        "",
        "<BlockList><Latest>a</Latest>",
        "<Blocks/>",
        "<Latest>a</Latest>",
        "<BlockList><Newest>a</Newest></BlockList>",
        "<BlockList><Latest><Latest>a</Latest></Latest></BlockList>",
        "<BlockList><Latest/></BlockList>",
        "<!DOCTYPE b [<!ENTITY e \"a\">]><BlockList><Latest>&e;</Latest></BlockList>",
    };
    for (size_t index = 0; index < COUNT_OF(documents); index++) {
        struct arena arena = {0};
        struct listed_blocks list;
        struct error error;
        assert_status(block_list_parse(bytes_of_text(documents[index]), &arena, &list, &error),
                      STATUS_INVALID, &error);
        arena_clear(&arena);
    }
}

/* Each name is its index, padded to `width`. */
static enum status parse_numbered(int count, int width, struct error *error)
{
    struct buffer document = buffer_with_limit(BLOCK_LIST_MAX_BYTES);
    buffer_append_text(&document, "<BlockList>");
    for (int index = 0; index < count; index++)
        buffer_format(&document, "<Latest>%0*d</Latest>", width, index);
    buffer_append_text(&document, "</BlockList>");

    struct arena arena = {0};
    struct listed_blocks list;
    enum status status = block_list_parse(buffer_bytes(&document), &arena, &list, error);
    for (int index = 0; status == STATUS_OK && index < count; index++)
        assert_int_equal(strtol(list.names[index], NULL, 10), index);
    arena_clear(&arena);
    buffer_free(&document);
    return status;
}

static void the_limits_hold_to_the_block_and_to_the_byte(void **state)
{
    (void)state;
    struct error error;
    assert_ok(parse_numbered(UPLOAD_MAX_BLOCKS, 8, &error), &error);
    assert_status(parse_numbered(UPLOAD_MAX_BLOCKS + 1, 8, &error), STATUS_TOO_LARGE, &error);
    assert_contains(error.message, "100000");
    assert_ok(parse_numbered(1, BLOCK_ID_MAX_BYTES, &error), &error);
    assert_status(parse_numbered(1, BLOCK_ID_MAX_BYTES + 1, &error), STATUS_TOO_LARGE, &error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_keep_their_order_and_their_repeats),
        cmocka_unit_test(what_is_not_a_block_list_is_refused),
        cmocka_unit_test(the_limits_hold_to_the_block_and_to_the_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
