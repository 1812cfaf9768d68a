/* A fresh database for each test, on each driver. */
#pragma once

#include "support/fixture.h"

/* Points the fixture's settings at an empty database of "sqlite" or "postgres". */
void database_create(struct fixture *fixture, const char *driver);
void database_drop(struct fixture *fixture);

/* Runs the tests once for each driver, whose name is the first `*state` of their set-up. Returns
 * main's exit status. */
#define run_on_each_database(tests) run_tests_on_each_database(tests, COUNT_OF(tests))
int run_tests_on_each_database(const struct CMUnitTest *tests, size_t count);
