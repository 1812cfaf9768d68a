/* Buffers, text, encodings and hashes. */
#include "base/crypto.h"
#include "base/text.h"
#include "support/fixture.h"

#include <openssl/evp.h>
#include <stdlib.h>

static void a_buffer_keeps_whole_appends_up_to_its_limit(void **state)
{
    (void)state;
    struct buffer buffer = buffer_with_limit(1000);
    buffer_format(&buffer, "%0997d", 7);
    buffer_append_number(&buffer, -12);
    assert_false(buffer.overflowed);
    assert_string_equal(buffer.data + 995, "07-12");

    buffer_clear(&buffer);
    buffer_append_number(&buffer, INT64_MIN);
    buffer_format(&buffer, "%01000d", 0);
    buffer_append_text(&buffer, "would fit");
    assert_true(buffer.overflowed);
    assert_string_equal(buffer.data, "-9223372036854775808");
    buffer_free(&buffer);
}

static void text_is_never_cut_inside_a_character(void **state)
{
    (void)state;
    static const char *const kept[] = {"", "a", "a", "aé", "aé", "aé", "aé", "aé😀"};
    for (size_t room = 0; room < COUNT_OF(kept); room++) {
        char text[COUNT_OF(kept)];
        bool fits = room == COUNT_OF(kept) - 1;
        assert_int_equal(text_copy(text, room + 1, "aé😀"), fits);
        assert_string_equal(text, kept[room]);
        assert_int_equal(text_format(text, room + 1, "%s", "aé😀"), fits);
        assert_string_equal(text, kept[room]);
    }
}

static void only_well_formed_utf8_is_valid(void **state)
{
    (void)state;
    static const char *const broken[] = {"\x80",     "\xc0\xaf",     "\xe0\x9f\xbf",
                                         "\xe2\x82", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                         "\xc3(",    "\xff"};
    for (size_t index = 0; index < COUNT_OF(broken); index++)
        assert_false(text_is_valid(bytes_of_text(broken[index])));
    assert_false(text_is_valid((struct bytes){"a\0b", 3}));
    assert_true(text_is_valid(bytes_of_text("a\x7f é € \xf4\x8f\xbf\xbf")));

    struct error error = {"cause \xff"};
    error_describe(&error, "é: %s", error.message);
    assert_string_equal(error.message, "é: cause ?");
}

static void a_count_is_digits_and_nothing_else(void **state)
{
    (void)state;
    static const char *const refused[] = {"", "-1", "+1", " 1", "1 ", "1e3", "9223372036854775808"};
    int64_t count = 0;
    for (size_t index = 0; index < COUNT_OF(refused); index++)
        assert_false(parse_count(refused[index], &count));
    assert_true(parse_count("9223372036854775807", &count));
    assert_int_equal(count, INT64_MAX);
}

static void times_are_read_in_any_zone_and_written_in_utc(void **state)
{
    (void)state;
    static const char *const forms[] = {"2024-02-29T23:59:58.070Z", "2024-02-29T23:59:58.0709999Z",
                                        "2024-03-01T05:29:58.07+05:30"};
    int64_t milliseconds = 0;
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        assert_true(time_parse(forms[index], &milliseconds));
        assert_int_equal(milliseconds, 1709251198070);
    }
    char text[TIME_TEXT_BYTES];
    time_format(milliseconds, text);
    assert_string_equal(text, forms[0]);
    assert_false(time_parse("2024-02-29T23:59:58", &milliseconds));
    assert_false(time_parse("2024-13-01T00:00:00Z", &milliseconds));
    assert_false(time_parse("2024-02-29T23:59:58Z and more", &milliseconds));
}

static void base64_agrees_with_openssl_and_decodes_back(void **state)
{
    (void)state;
    unsigned seed = 1;
    uint8_t data[100];
    for (size_t size = 0; size < sizeof data; size++) {
        data[size] = (uint8_t)rand_r(&seed);
        for (enum base64_alphabet alphabet = BASE64_STANDARD; alphabet <= BASE64_URL; alphabet++) {
            char text[200], expected[200], back[200];
            struct buffer encoded = buffer_over(text, sizeof text);
            struct buffer decoded = buffer_over(back, sizeof back);
            buffer_append_base64(&encoded, (struct bytes){data, size}, alphabet);
            EVP_EncodeBlock((uint8_t *)expected, data, (int)size);
            assert_true(alphabet == BASE64_URL ? !strpbrk(text, "+/=") : !strcmp(text, expected));
            assert_true(base64_decode(buffer_bytes(&encoded), alphabet, &decoded));
            assert_true(secrets_equal(buffer_bytes(&decoded), (struct bytes){data, size}));
        }
    }
    static const char *const refused[] = {"A", "AA=", "A===", "AA=A", "AA A", "AA+A", "===="};
    for (size_t index = 0; index < COUNT_OF(refused); index++) {
        char back[8];
        struct buffer decoded = buffer_over(back, sizeof back);
        assert_false(base64_decode(bytes_of_text(refused[index]), BASE64_URL, &decoded));
    }
}

static void users_text_stays_text_in_json_xml_and_urls(void **state)
{
    (void)state;
    char space[128];
    struct buffer text = buffer_over(space, sizeof space);
    buffer_append_json_string(&text, "é\"\\\n\x1b\xff");
    assert_string_equal(space, "\"é\\\"\\\\\\n\\u001b\\ufffd\"");
    buffer_clear(&text);
    buffer_append_xml_escaped(&text, "<a b='c'>&\"");
    assert_string_equal(space, "&lt;a b=&apos;c&apos;&gt;&amp;&quot;");
    buffer_clear(&text);
    buffer_append_url_escaped(&text, "a/é ~+%", "/");
    assert_string_equal(space, "a/%C3%A9%20~%2B%25");
}

static void assert_digest(struct digest digest, const char *expected)
{
    char text[HEX_TEXT_BYTES(sizeof digest)];
    hex_encode(BYTES_OF(digest), text);
    assert_string_equal(text, expected);
    struct digest decoded;
    assert_true(hex_decode(expected, &decoded, sizeof decoded));
    assert_memory_equal(&decoded, &digest, sizeof digest);
    assert_false(hex_decode(expected, &decoded, sizeof decoded - 1));
}

static void hashes_match_the_examples_of_fips_180_and_rfc_4231(void **state)
{
    (void)state;
    assert_digest(sha256(bytes_of_text("abc")),
                  "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_digest(hmac_sha256(bytes_of_text("Jefe"), bytes_of_text("what do ya want for nothing?")),
                  "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");

    struct digest one = sha256_of_fields((struct bytes[]){{"ab", 2}, {"c", 1}}, 2);
    struct digest other = sha256_of_fields((struct bytes[]){{"a", 1}, {"bc", 2}}, 2);
    assert_false(secrets_equal(BYTES_OF(one), BYTES_OF(other)));
}

static void random_bytes_never_repeat_and_bounds_hold(void **state)
{
    (void)state;
    uint8_t drawn[2000];
    random_fill(drawn, 700);
    for (size_t offset = 700; offset < sizeof drawn; offset += 13)
        random_fill(drawn + offset, 13);
    for (size_t offset = 0; offset < sizeof drawn - 16; offset++)
        assert_null(memmem(drawn + offset + 1, sizeof drawn - offset - 1, drawn + offset, 12));
    unsigned seen = 0;
    for (int draw = 0; draw < 1000; draw++)
        seen |= 1U << random_below(5);
    assert_int_equal(seen, 0x1f);
}

static void a_star_stands_for_any_text(void **state)
{
    (void)state;
    assert_true(text_matches("refs/pull/7/merge", "refs/pull/*"));
    assert_true(text_matches("refs/pull/7/merge/merge", "*/merge"));
    assert_true(text_matches("refs/heads/a", "refs/*/a**"));
    assert_false(text_matches("refs/heads/main-2", "refs/*/main"));
    assert_false(text_matches("refs/heads/a", "refs/heads/?"));
    assert_false(text_matches("refs/heads/Main", "refs/heads/main*"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_stands_for_any_text),
        cmocka_unit_test(a_buffer_keeps_whole_appends_up_to_its_limit),
        cmocka_unit_test(text_is_never_cut_inside_a_character),
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        cmocka_unit_test(a_count_is_digits_and_nothing_else),
        cmocka_unit_test(times_are_read_in_any_zone_and_written_in_utc),
        cmocka_unit_test(base64_agrees_with_openssl_and_decodes_back),
        cmocka_unit_test(users_text_stays_text_in_json_xml_and_urls),
        cmocka_unit_test(hashes_match_the_examples_of_fips_180_and_rfc_4231),
        cmocka_unit_test(random_bytes_never_repeat_and_bounds_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
