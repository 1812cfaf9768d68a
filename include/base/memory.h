/* Allocation that ends the process when memory runs out. Whatever a peer can grow has a ceiling
 * of its own, so running out is not a case to handle. Release with free(). */
#pragma once

#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* Zeroed. */
NEVER_NULL void *allocate(size_t size);
/* New elements are not zeroed. `array` may be NULL and `count` zero. */
NEVER_NULL void *reallocate(void *array, size_t count, size_t element_size);
NEVER_NULL void *duplicate(const void *data, size_t size);
NEVER_NULL char *duplicate_text(const char *text);
