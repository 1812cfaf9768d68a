#include "base/files.h"
#include "base/text.h"
#include "base/xml.h"
#include "support/fixture.h"

#include <limits.h>
#include <sys/stat.h>

static void a_file_is_replaced_whole_with_its_mode_and_read_back(void **state)
{
    struct fixture *fixture = *state;
    struct error *error = &fixture->error;
    char folder[PATH_MAX], path[PATH_MAX], space[8];
    text_format(folder, sizeof folder, "%s/a//b/", fixture->folder);
    text_format(path, sizeof path, "%sfile", folder);
    struct buffer contents = buffer_over(space, sizeof space);
    assert_status(file_read(path, &contents, error), STATUS_ABSENT, error);

    assert_ok(folders_make(folder, error), error);
    assert_ok(folders_make(folder, error), error);
    assert_ok(file_replace(path, bytes_of_text("the longer one"), 0666, error), error);
    assert_status(file_read(path, &contents, error), STATUS_TOO_LARGE, error);
    assert_ok(file_replace(path, bytes_of_text("short"), 0600, error), error);
    buffer_clear(&contents);
    assert_ok(file_read(path, &contents, error), error);
    assert_string_equal(space, "short");
    struct stat found;
    assert_int_equal(stat(path, &found), 0);
    assert_int_equal(found.st_mode & 0777, 0600);

    assert_status(folders_make(path, error), STATUS_UNAVAILABLE, error);
    assert_contains(error->message, path);
    assert_status(file_read(folder, &contents, error), STATUS_UNAVAILABLE, error);
}

static enum status list_element(void *list, const char *path, const char *text, struct error *error)
{
    buffer_format(list, "%s=%s;", path, text);
    return strcmp(text, "stop") == 0 ? fail(error, STATUS_CONFLICT, "stopped") : STATUS_OK;
}

static void assert_xml(const char *document, enum status expected, const char *expected_list)
{
    char space[128];
    struct buffer list = buffer_over(space, sizeof space);
    struct error error;
    assert_status(xml_read(bytes_of_text(document), list_element, &list, &error), expected, &error);
    assert_string_equal(space, expected_list);
}

static void xml_elements_come_with_their_paths_until_the_visitor_stops(void **state)
{
    (void)state;
    assert_xml("\n <?xml version='1.0'?><a x='1'><b>1&amp;<![CDATA[<]]></b><c><b/></c></a>",
               STATUS_OK, "a/b=1&<;a/c/b=;a/c=;a=;");
    assert_xml("<a><b>stop</b><c/></a>", STATUS_CONFLICT, "a/b=stop;");
}

static void xml_that_is_malformed_or_unreasonable_is_invalid(void **state)
{
    (void)state;
    assert_xml("", STATUS_INVALID, "");
    assert_xml("<a><b/>", STATUS_INVALID, "a/b=;");
    assert_xml("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", STATUS_INVALID, "");

    struct buffer document = buffer_with_limit(SIZE_MAX);
    buffer_format(&document, "<a>%070000d</a>", 0);
    assert_xml(document.data, STATUS_INVALID, "");
    buffer_clear(&document);
    buffer_format(&document, "<a%0600d/>", 0);
    assert_xml(document.data, STATUS_INVALID, "");
    buffer_free(&document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_file_is_replaced_whole_with_its_mode_and_read_back),
        FIXTURE_TEST(xml_elements_come_with_their_paths_until_the_visitor_stops),
        FIXTURE_TEST(xml_that_is_malformed_or_unreasonable_is_invalid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
