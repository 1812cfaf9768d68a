/* Reads Google's JSON. */
#pragma once

#include "store/wire/replies.h"

MUST_CHECK page_reader gcs_read_objects;

/* The size in an object's description. */
MUST_CHECK enum status gcs_read_size(struct bytes body, int64_t *size, struct error *error);

/* Whether an object's description gives an MD5, and not this one. */
bool gcs_reports_other_md5(struct bytes body, const char *md5);

/* Appends the signature that IAM's signBlob has made. */
MUST_CHECK enum status gcs_read_signature(struct bytes body, struct buffer *signature,
                                          struct error *error);
