#include "support/database.h"

#include "base/crypto.h"
#include "base/text.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <stdlib.h>

static void administer(const char *command, const char *name, const char *options)
{
    char sql[256];
    text_format(sql, sizeof sql, "%s DATABASE %s %s", command, name, options);
    PGconn *connection = PQconnectdb(getenv("TEST_POSTGRES_URL"));
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        fail_msg("%s: %s", sql, PQerrorMessage(connection));
    PQclear(result);
    PQfinish(connection);
}

void database_create(struct fixture *fixture, const char *driver)
{
    fixture_set(fixture, SETTING_DB_DRIVER, driver);
    const char *server = getenv("TEST_POSTGRES_URL");
    if (strcmp(driver, "postgres") != 0 || !server)
        return;

    char name[32];
    char url[1024];
    text_format(name, sizeof name, "test_%" PRIx64, random_below(UINT64_MAX));
    administer("CREATE", name, "");
    text_format(url, sizeof url, "%s%cdbname=%s", server, strchr(server, '?') ? '&' : '?', name);
    fixture_set(fixture, SETTING_DB_POSTGRES_URL, url);
}

void database_drop(struct fixture *fixture)
{
    if (fixture->settings.db_postgres_url)
        administer("DROP", strrchr(fixture->settings.db_postgres_url, '=') + 1, "WITH (FORCE)");
}

static int on_sqlite(void **state)
{
    *state = "sqlite";
    return 0;
}

static int on_postgres(void **state)
{
    *state = "postgres";
    return 0;
}

static void postgres_is_missing(void **state)
{
    (void)state;
    print_message("TEST_POSTGRES_URL is not set\n");
    skip();
}

int run_tests_on_each_database(const struct CMUnitTest *tests, size_t count)
{
    const struct CMUnitTest missing[] = {cmocka_unit_test(postgres_is_missing)};
    int failed = _cmocka_run_group_tests("sqlite", tests, count, on_sqlite, NULL);
    if (getenv("TEST_SQLITE_ONLY"))
        return failed > 0;
    failed += getenv("TEST_POSTGRES_URL")
                  ? _cmocka_run_group_tests("postgres", tests, count, on_postgres, NULL)
                  : cmocka_run_group_tests(missing, NULL, NULL);
    return failed > 0;
}
