/* What Azure Blob Storage has and we do not. To ignore such a request's header would be to
 * acknowledge something that was not done. */
#pragma once

#include "http/request.h"

/* STATUS_INVALID, with its name, for a header or parameter that would change the result. */
MUST_CHECK enum status blob_features_check(const struct request *request, struct error *error);
