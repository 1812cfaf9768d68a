/* GitHub's REST API, as far as it gives ids for names and names for ids. */
#pragma once

#include "base/runtime.h"
#include "engine/patterns.h"

/* A name and the ids that it had at some time. */
struct sighting {
    char name[REPOSITORY_MAX_BYTES + 1]; /* "owner" or "owner/name" */
    struct github_ids ids;
    int64_t at;
};

/* The less a call matters, the more of the rate limit it leaves to the others. Each value is the
 * percentage that is left. */
enum call_purpose {
    FOR_A_PATTERN = 0,
    FOR_A_JOB = 25,
    FOR_A_LISTING = 50,
};

struct github;

struct github *github_open(const struct runtime *runtime);
void github_close(struct github *github);

/* Whether there is a GITHUB_API_TOKEN that GitHub has not refused. */
bool github_has_token(const struct github *github);

/* GETs /`collection`/`item`, and follows a rename. Safe from any thread.
 *   STATUS_ABSENT       there is no such thing, or it is private
 *   STATUS_UNAVAILABLE  GitHub did not answer, or may not be asked just now */
MUST_CHECK enum status github_ask(struct github *github, enum call_purpose purpose,
                                  const char *collection, const char *item, struct sighting *found,
                                  struct error *error);

/* Reads the description of an owner or a repository. Leaves `at` zero. */
MUST_CHECK bool github_read_reply(struct bytes body, struct sighting *found);
