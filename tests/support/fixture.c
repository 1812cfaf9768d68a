#include "support/fixture.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct fixture *fixture_open(enum fixture_clock clock)
{
    struct fixture *fixture = allocate(sizeof *fixture);
    const char *parent = getenv("TMPDIR");
    char text[PATH_MAX];
    text_format(text, sizeof text, "%s/actions-cached-XXXXXX", parent ? parent : P_tmpdir);
    assert_non_null(mkdtemp(text));
    fixture->folder = duplicate_text(text);

    text_format(text, sizeof text, "DATA_DIR=%s", fixture->folder);
    const char *environment[] = {text, "GITHUB_API_URL=http://127.0.0.1:1",
                                 "AZURE_AUTHORITY_HOST=http://127.0.0.1:1",
                                 "AZURE_POD_IDENTITY_AUTHORITY_HOST=http://127.0.0.1:1", NULL};
    assert_ok(settings_load(&fixture->settings, environment, NULL, &fixture->error),
              &fixture->error);

    if (clock == STEPPED_CLOCK)
        clock_set(&fixture->clock, FIXTURE_START_MS);
    (void)signal(SIGPIPE, SIG_IGN); /* as in the server */
    fixture->log_descriptor = memfd_create("log", MFD_CLOEXEC);
    fixture->log_text = buffer_with_limit(SIZE_MAX);
    fixture->runtime = (struct runtime){
        .settings = &fixture->settings,
        .clock = &fixture->clock,
        .log = log_open(fixture->log_descriptor, LOG_DEBUG, false, &fixture->clock),
        .metrics = &fixture->metrics,
    };
    return fixture;
}

static int remove_one(const char *path, const struct stat *found, int kind, struct FTW *place)
{
    (void)found, (void)kind, (void)place;
    return remove(path);
}

void fixture_close(struct fixture *fixture)
{
    log_close(fixture->runtime.log);
    close(fixture->log_descriptor);
    buffer_free(&fixture->log_text);
    nftw(fixture->folder, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    settings_free(&fixture->settings);
    free(fixture->folder);
    free(fixture);
}

int fixture_setup(void **state)
{
    *state = fixture_open(STEPPED_CLOCK);
    return 0;
}

int fixture_teardown(void **state)
{
    fixture_close(*state);
    return 0;
}

void fixture_set(struct fixture *fixture, enum setting_id id, const char *value)
{
    assert_ok(settings_set(&fixture->settings, id, value, &fixture->error), &fixture->error);
}

const char *fixture_log(struct fixture *fixture)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "/proc/self/fd/%d", fixture->log_descriptor);
    log_flush(fixture->runtime.log);
    buffer_clear(&fixture->log_text);
    assert_ok(file_read(path, &fixture->log_text, &fixture->error), &fixture->error);
    return buffer_text(&fixture->log_text);
}

void check_status(enum status actual, enum status expected, const struct error *error,
                  const char *call, const char *file, int line)
{
    if (actual != expected) {
        print_error("%s gave status %d, not %d: %s\n", call, actual, expected,
                    actual == STATUS_OK ? "it succeeded" : error->message);
        _fail(file, line);
    }
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (!strstr(text, part)) {
        print_error("\"%s\" is not in \"%s\"\n", part, text);
        _fail(file, line);
    }
}
