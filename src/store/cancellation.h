/* How the long steps of a join ask whether it is still wanted. */
#pragma once

#include "store/store.h"

/* A zeroed one is never withdrawn. */
struct consent {
    store_permission *may_go_on;
    void *context;
};

/* STATUS_CONFLICT if it has been withdrawn. */
MUST_CHECK static inline enum status ask_consent(struct consent consent, struct error *error)
{
    if (consent.may_go_on && !consent.may_go_on(consent.context))
        return fail(error, STATUS_CONFLICT, "the Merge was abandoned");
    return STATUS_OK;
}
