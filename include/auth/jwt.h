/* A JSON Web Token taken apart. Nothing in it is checked yet. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

struct jwt {
    json_t *header;
    json_t *claims;
    struct bytes signed_part; /* borrowed from the token */
    struct buffer signature;
};

/* Fails with STATUS_UNAUTHENTICATED. Free it whatever the result. */
MUST_CHECK enum status jwt_parse(const char *token, struct jwt *jwt, struct error *error);
void jwt_free(struct jwt *jwt);

/* Never NULL: a member that is missing, or is not a string, is empty. */
const char *member_text(const json_t *object, const char *name);
