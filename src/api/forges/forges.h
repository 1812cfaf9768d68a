/* How the jobs of Forgejo and Gitea are known, once RUNNER_CACHE_SECRET is set. */
#pragma once

#include "http/request.h"

/* Whether a Forgejo runner's proxy has passed the request on. */
bool is_from_forgejo(const struct request *request);
/* Sets request->job from the proxy's headers. */
MUST_CHECK enum status forgejo_identify(struct request *request, struct error *error);
/* The address at which the job reaches that proxy. */
const char *forgejo_proxy(const struct request *request);
/* Appends a signed URL that leads through the proxy, since the job may not reach us without it. */
MUST_CHECK enum status forgejo_download_url(const struct request *request,
                                            struct location_id location, struct buffer *url,
                                            struct error *error);

/* Sets request->job if a Gitea runner has registered the token. STATUS_ABSENT if none has. */
MUST_CHECK enum status gitea_identify(struct request *request, const char *token,
                                      struct error *error);
