/* How the long steps of a join ask whether it is still wanted. */
#pragma once

#include "store/store.h"

/* A zeroed one is never withdrawn. */
struct cancellation {
    store_permission *may_go_on;
    void *context;
};

/* STATUS_CONFLICT if it has been withdrawn. */
MUST_CHECK static inline enum status cancellation_check(struct cancellation cancellation,
                                                        struct error *error)
{
    if (cancellation.may_go_on && !cancellation.may_go_on(cancellation.context))
        return fail(error, STATUS_CONFLICT, "the Merge was abandoned");
    return STATUS_OK;
}
