/* Reads the flat XML of block lists and bucket replies, with expat. */
#pragma once

#include "base/buffer.h"

/* Called as each element closes, with its path from the root ("BlockList/Latest") and its own
 * text. Any status but STATUS_OK ends the reading, and is its result. */
typedef enum status xml_visitor(void *context, const char *path, const char *text,
                                struct error *error);

/* Leading white space is skipped. Malformed XML, a DOCTYPE, and a path or an element's text that
 * is unreasonably long are STATUS_INVALID. */
MUST_CHECK enum status xml_read(struct bytes document, xml_visitor *visit, void *context,
                                struct error *error);
