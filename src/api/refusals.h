/* The one place where a status becomes an HTTP status, in each protocol's error form. */
#pragma once

#include "http/router.h"

/* {"message", "typeKey", "errorCode"} */
void refuse_in_v1_form(struct request *request, const struct refusal *refusal);
/* {"code", "msg"} */
void refuse_in_twirp_form(struct request *request, const struct refusal *refusal);
/* <Error><Code/><Message/></Error> */
void refuse_in_azure_form(struct request *request, const struct refusal *refusal);
/* {"code", "status", "message"} */
void refuse_in_management_form(struct request *request, const struct refusal *refusal);
