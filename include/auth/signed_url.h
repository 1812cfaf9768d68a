/* Blob URLs carry no credentials but their signature, which names one location and one direction:
 *
 *     /blobs/<upload or download>/<location id>?expires=<seconds>&sig=<hex>
 *
 * The signature ends with the tag of the job that was given the URL, and covers it.
 * The three segments, the query and its alphabet are what every Azure client leaves intact. */
#pragma once

#include "auth/auth.h"
#include "base/payload.h"

enum direction {
    DIRECTION_UPLOAD,
    DIRECTION_DOWNLOAD,
};

/* Appends the path, from its first slash, and the query. Neither needs escaping in JSON. */
void signed_url_append(const struct auth *auth, enum direction direction,
                       struct location_id location, uint64_t job_tag, struct buffer *url);

/* Appends only the last segment and the query. */
void signed_url_append_end(const struct auth *auth, enum direction direction,
                           struct location_id location, uint64_t job_tag, struct buffer *url);

/* Takes the last segment and the two decoded query values, which may be NULL.
 *   STATUS_UNAUTHENTICATED  not signed by us for this direction
 *   STATUS_DENIED           ours, and `location` is set, but it has expired */
MUST_CHECK enum status signed_url_verify(const struct auth *auth, enum direction direction,
                                         const char *segment, const char *expires,
                                         const char *signature, struct location_id *location,
                                         struct error *error);

/* The tag in a signature that has been verified. Those of 0.2.0 have none, which is 0. */
uint64_t signed_url_job_tag(const char *signature);
