/* Where a client reached us, so that the URLs that we give it lead back here. */
#pragma once

#include "http/request.h"

/* The headers are as sent, and may be NULL. */
struct arrival {
    bool is_tls;
    const char *host;
    const char *forwarded_proto;
    const char *forwarded_host;
    const char *forwarded_port;
    const char *forwarded_prefix;
    const char *mount; /* decoded; never NULL */
};

/* Appends the URL with no final slash. No character of it needs escaping in JSON. */
MUST_CHECK enum status base_url_append(const struct arrival *arrival, struct buffer *url,
                                       struct error *error);

/* Appends what the request shows. */
MUST_CHECK enum status request_arrival_url(const struct request *request, struct buffer *url,
                                           struct error *error);
/* Appends API_BASE_URL if it is set, and else what the request shows. */
MUST_CHECK enum status request_base_url(const struct request *request, struct buffer *url,
                                        struct error *error);
