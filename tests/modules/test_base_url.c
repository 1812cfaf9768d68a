#include "api/base_url.h"
#include "support/fixture.h"

struct example {
    struct arrival arrival;
    const char *expected; /* the URL, or a part of the message */
};

static void check(const struct example *examples, size_t count, enum status expected_status)
{
    for (size_t index = 0; index < count; index++) {
        struct arrival arrival = examples[index].arrival;
        arrival.mount = arrival.mount ? arrival.mount : "";
        char space[128];
        struct buffer url = buffer_over(space, sizeof space);
        struct error error;
        assert_status(base_url_append(&arrival, &url, &error), expected_status, &error);
        if (expected_status == STATUS_OK)
            assert_string_equal(space, examples[index].expected);
        else
            assert_contains(error.message, examples[index].expected);
    }
}

static void the_url_leads_to_where_the_client_reached_us(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {{.host = "cache:3000"}, "http://cache:3000"},
        {{.host = "[::1]:3000", .is_tls = true}, "https://[::1]:3000"},
        {{.host = "in", .forwarded_host = "out , in", .forwarded_proto = "HTTPS,http"},
         "https://out"},
        {{.host = "in", .forwarded_host = "", .forwarded_proto = "ftp"}, "http://in"},
        {{.host = "in", .is_tls = true, .forwarded_proto = "http"}, "http://in"},
        {{.host = "out", .forwarded_port = "8443"}, "http://out:8443"},
        {{.host = "[::1]", .forwarded_port = "8443"}, "http://[::1]:8443"},
        {{.host = "out:81", .forwarded_port = "8443"}, "http://out:81"},
        {{.host = "out", .forwarded_proto = "https", .forwarded_port = "80"}, "https://out"},
        {{.host = "out", .mount = "/a b/\"c"}, "http://out/a%20b/%22c"},
        {{.host = "out", .mount = "/"}, "http://out"},
        {{.host = "out", .forwarded_prefix = "/cut/", .mount = "/kept"}, "http://out/cut/kept"},
        {{.host = "out", .forwarded_prefix = "cut"}, "http://out/cut"},
    };
    check(examples, COUNT_OF(examples), STATUS_OK);
}

static void a_header_that_would_bend_the_url_is_refused_by_name(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {{.host = NULL}, "API_BASE_URL"},
        {{.host = "a\"b"}, "Host"},
        {{.host = "user@out"}, "Host"},
        {{.host = "in", .forwarded_host = "out/path"}, "X-Forwarded-Host"},
        {{.host = "out", .forwarded_port = "8x"}, "X-Forwarded-Port"},
        {{.host = "out", .forwarded_prefix = "/a?b"}, "X-Forwarded-Prefix"},
    };
    check(examples, COUNT_OF(examples), STATUS_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_url_leads_to_where_the_client_reached_us),
        cmocka_unit_test(a_header_that_would_bend_the_url_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
