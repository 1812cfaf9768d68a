/* Forwarding a call to the Default Results Origin. */
#pragma once

#include "http/request.h"

/* Fails if the call has been forwarded before, or if its token must not be sent there. */
MUST_CHECK enum status passthrough_admit(const struct request *request, struct error *error);
/* Sends the call to `target` on the origin, and answers with what comes back. */
MUST_CHECK enum status passthrough_forward(struct request *request, const char *target,
                                           struct error *error);
