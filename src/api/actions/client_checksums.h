/* The checksums that a client may send along with its bytes. */
#pragma once

#include "http/request.h"

/* The headers that may carry them, or NULL. Their values are in base64. */
struct checksum_headers {
    const char *md5;
    const char *crc64;
};

struct client_checksums;

/* Lasts as long as the request. NULL if it has neither header, which the other calls accept. */
struct client_checksums *client_checksums_open(struct request *request,
                                               struct checksum_headers headers);
void client_checksums_add(struct client_checksums *checksums, struct bytes piece);
/* STATUS_INVALID unless the bytes have the checksums that were sent. Call it once. */
MUST_CHECK enum status client_checksums_verify(struct client_checksums *checksums,
                                               struct error *error);
