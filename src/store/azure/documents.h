/* Reads Azure's XML. */
#pragma once

#include "store/wire/credentials.h"
#include "store/wire/replies.h"

MUST_CHECK page_reader azure_read_blobs;

/* Reads a user delegation key. The secret is its value, in base64. The token is what a SAS says of
 * the key: skoid, sktid, skt, ske, sks and skv, each followed by a newline. */
MUST_CHECK enum status azure_read_delegation_key(struct bytes body, struct credentials *key,
                                                 struct error *error);
