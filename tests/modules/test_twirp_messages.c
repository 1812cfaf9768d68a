#include "api/actions/twirp_messages.h"
#include "support/fixture.h"

/* A literal that may hold NULs. */
#define WIRE(literal) ((struct bytes){literal, sizeof(literal) - 1})

/* `expected` is "key,restore key,... version size". */
static void assert_decodes(enum twirp_method method, enum twirp_encoding encoding,
                           struct bytes body, const char *expected)
{
    struct arena arena = {0};
    struct twirp_call call;
    struct error error;
    assert_ok(twirp_decode(method, encoding, body, &arena, &call, &error), &error);

    char space[128];
    struct buffer actual = buffer_over(space, sizeof space);
    for (size_t index = 0; index < call.key_count; index++)
        buffer_format(&actual, "%s%s", index > 0 ? "," : "", call.keys[index]);
    buffer_format(&actual, " %s %lld", call.version, (long long)call.size);
    assert_string_equal(space, expected);
    arena_clear(&arena);
}

static void assert_refused(enum twirp_method method, enum twirp_encoding encoding,
                           struct bytes body, const char *cause)
{
    struct arena arena = {0};
    struct twirp_call call;
    struct error error;
    assert_status(twirp_decode(method, encoding, body, &arena, &call, &error), STATUS_INVALID,
                  &error);
    assert_contains(error.message, cause);
    arena_clear(&arena);
}

static void assert_encodes(enum twirp_method method, enum twirp_encoding encoding,
                           struct twirp_answer answer, struct bytes expected)
{
    char space[128];
    struct buffer body = buffer_over(space, sizeof space);
    twirp_encode(method, encoding, &answer, &body);
    assert_int_equal(body.size, expected.size);
    assert_memory_equal(space, expected.data, expected.size);
}

static void json_is_read_as_each_client_writes_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"key\":\"k\",\"version\":\"v\",\"size_bytes\":\"5000000000\"}", "k v 5000000000"},
        {"{\"key\":\"k\",\"version\":\"v\",\"size_bytes\":474}", "k v 474"},
        {"{\"key\":\"k\",\"version\":\"v\",\"sizeBytes\":\"1\"}", "k v 1"},
        {"{\"key\":\"\\u003ck\",\"restore_keys\":[\"a\",\"b\"],\"version\":\"v\"}", "<k,a,b v 0"},
        {"{\"key\":\"k\",\"restoreKeys\":[\"a\"],\"metadata\":{\"scope\":[]}}", "k,a  0"},
        {"{\n \"key\": \"k\", \"restore_keys\": null, \"version\": null\n}\n", "k  0"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        assert_decodes(TWIRP_FINALIZE, TWIRP_JSON, bytes_of_text(cases[index][0]), cases[index][1]);
}

static void bad_json_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"{\"key\":", "not valid JSON"},
        {"{\"key\":\"\xff\"}", "not valid JSON"},
        {"[]", "object"},
        {"{\"key\":\"a\\u0000b\"}", "NUL"},
        {"{\"key\":1}", "key must be a string"},
        {"{\"version\":[]}", "version"},
        {"{\"restore_keys\":\"a\"}", "restore_keys"},
        {"{\"restore_keys\":[1]}", "restore_keys"},
        {"{\"size_bytes\":-1}", "size_bytes"},
        {"{\"size_bytes\":1.5}", "size_bytes"},
        {"{\"size_bytes\":\"12x\"}", "size_bytes"},
        {"{\"size_bytes\":\"9223372036854775808\"}", "size_bytes"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        assert_refused(TWIRP_FINALIZE, TWIRP_JSON, bytes_of_text(cases[index][0]), cases[index][1]);
}

static void protobuf_is_read_by_each_method_s_own_numbers(void **state)
{
    (void)state;
    assert_decodes(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x12\x01k\x1a\x01v"), "k v 0");
    assert_decodes(TWIRP_FINALIZE, TWIRP_PROTOBUF, WIRE("\x12\x01k\x18\xda\x03\x22\x01v"),
                   "k v 474");
    assert_decodes(TWIRP_LOOKUP, TWIRP_PROTOBUF, WIRE("\x12\x01k\x1a\x01x\x1a\x01y\x22\x01v"),
                   "k,x,y v 0");
    /* With metadata, and with a field from the future. */
    assert_decodes(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x0a\x02\x08\x07\x12\x01k\x48\x01"), "k  0");
    assert_decodes(TWIRP_LOOKUP, TWIRP_PROTOBUF, (struct bytes){0}, "  0");
}

static void bad_protobuf_is_refused_and_a_nul_never_cuts_a_key_short(void **state)
{
    (void)state;
    assert_refused(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x12\x05k"), "protobuf");
    assert_refused(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x10\x01"), "protobuf");
    assert_refused(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x12\x03k\0k"), "NUL");
    assert_refused(TWIRP_CREATE, TWIRP_PROTOBUF, WIRE("\x12\x01k\x1a\x01\xff"), "version");
    assert_refused(TWIRP_LOOKUP, TWIRP_PROTOBUF, WIRE("\x12\x01k\x1a\x02k\0"), "restore_keys");
    assert_refused(TWIRP_FINALIZE, TWIRP_PROTOBUF,
                   WIRE("\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "size_bytes");
}

static void replies_have_the_bytes_that_clients_accept(void **state)
{
    (void)state;
    struct twirp_answer hit = {.ok = true, .url = "u", .text = "k\""};
    struct twirp_answer granted = {.ok = true, .url = "u"};
    struct twirp_answer denied = {.text = "no"};
    struct twirp_answer saved = {.ok = true, .entry = 300};
    struct twirp_answer miss = {0};

    assert_encodes(TWIRP_LOOKUP, TWIRP_JSON, hit,
                   WIRE("{\"ok\":true,\"signed_download_url\":\"u\",\"matched_key\":\"k\\\"\"}"));
    assert_encodes(TWIRP_LOOKUP, TWIRP_JSON, miss, WIRE("{\"ok\":false}"));
    assert_encodes(TWIRP_CREATE, TWIRP_JSON, granted,
                   WIRE("{\"ok\":true,\"signed_upload_url\":\"u\"}"));
    assert_encodes(TWIRP_CREATE, TWIRP_JSON, denied, WIRE("{\"ok\":false,\"message\":\"no\"}"));
    assert_encodes(TWIRP_FINALIZE, TWIRP_JSON, saved, WIRE("{\"ok\":true,\"entry_id\":\"300\"}"));

    assert_encodes(TWIRP_LOOKUP, TWIRP_PROTOBUF, hit, WIRE("\x08\x01\x12\x01u\x1a\x02k\""));
    assert_encodes(TWIRP_LOOKUP, TWIRP_PROTOBUF, miss, WIRE(""));
    assert_encodes(TWIRP_CREATE, TWIRP_PROTOBUF, granted, WIRE("\x08\x01\x12\x01u"));
    assert_encodes(TWIRP_CREATE, TWIRP_PROTOBUF, denied, WIRE("\x1a\x02no"));
    assert_encodes(TWIRP_FINALIZE, TWIRP_PROTOBUF, saved, WIRE("\x08\x01\x10\xac\x02"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_read_as_each_client_writes_it),
        cmocka_unit_test(bad_json_is_refused_with_its_cause),
        cmocka_unit_test(protobuf_is_read_by_each_method_s_own_numbers),
        cmocka_unit_test(bad_protobuf_is_refused_and_a_nul_never_cuts_a_key_short),
        cmocka_unit_test(replies_have_the_bytes_that_clients_accept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
