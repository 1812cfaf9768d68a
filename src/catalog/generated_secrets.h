/* What catalog_open needs of secrets.c. */
#pragma once

#include "catalog/driver/sql.h"

/* Writes `size` random bytes, at most SECRET_BYTES, as hexadecimal text. */
void secret_generate(char text[SECRET_TEXT_BYTES], size_t size);

/* `context` is a struct secrets. */
MUST_CHECK session_work secrets_read;
