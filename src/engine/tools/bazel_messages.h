/* Finds the blobs that Bazel's ActionResult and Tree messages name. */
#pragma once

#include "base/crypto.h"
#include "base/text.h"

struct blob_name {
    char hash[HEX_TEXT_BYTES(sizeof(struct digest))];
    int64_t size;
    bool is_tree; /* so it names further blobs */
};

struct message_source {
    int64_t size;
    bool is_tree; /* or else an ActionResult */
    /* Reads the next 1 to `*size` bytes, and says how many. */
    enum status (*read)(void *stream, char *data, size_t *size, struct error *error);
    void *stream;
};

typedef enum status blob_visitor(void *context, const struct blob_name *blob, struct error *error);

/* Visits each blob but the empty one, until a visit fails. STATUS_INVALID for a malformed message.
 */
MUST_CHECK enum status message_visit_blobs(const struct message_source *source, blob_visitor *visit,
                                           void *context, struct error *error);
