/* Text, and the encodings that turn bytes into text and back. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

#define HEX_TEXT_BYTES(size) (2 * (size) + 1)

enum {
    TIME_TEXT_BYTES = 32
};

/* Both always terminate, and return false if they had to cut (never inside a UTF-8 sequence). */
bool text_copy(char *destination, size_t capacity, const char *text);
PRINTF_LIKE(3) bool text_format(char *destination, size_t capacity, const char *format, ...);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
/* In `pattern`, a * stands for any text, slashes included. Nothing else is special. */
bool text_matches(const char *text, const char *pattern);
/* Cuts white space off both ends, in place. */
char *text_trim(char *text);
/* Well-formed UTF-8 with no NUL. */
bool text_is_valid(struct bytes text);
/* The size of the character at `text`, or 0 if it is malformed or NUL. */
size_t utf8_character_size(const char *text, size_t available);

/* A set of words as one text, with a space on both sides of each, so that SQL can search it too. */
void word_set_add(struct buffer *set, const char *word);
/* NULL is the set of all words. */
bool word_set_has(const char *set, const char *word);

/* For tables in memory only. It is no defence against chosen collisions. */
uint32_t text_hash(const char *text);

/* Decimal digits and nothing else, up to INT64_MAX. */
MUST_CHECK bool parse_count(const char *text, int64_t *value);

/* RFC 3339, in UTC with milliseconds. */
void time_format(int64_t milliseconds, char text[TIME_TEXT_BYTES]);
MUST_CHECK bool time_parse(const char *text, int64_t *milliseconds);

/* Lower case; `text` holds HEX_TEXT_BYTES(bytes.size). */
void hex_encode(struct bytes bytes, char *text);
/* True if `text` is exactly 2 * size lower-case hexadecimal digits. */
MUST_CHECK bool hex_decode(const char *text, void *data, size_t size);

enum base64_alphabet {
    BASE64_STANDARD, /* padded */
    BASE64_URL,      /* not padded */
};

void buffer_append_base64(struct buffer *buffer, struct bytes bytes, enum base64_alphabet alphabet);
/* Appends the decoded bytes. Padding is optional. */
MUST_CHECK bool base64_decode(struct bytes text, enum base64_alphabet alphabet,
                              struct buffer *decoded);

/* Escapes all but RFC 3986's unreserved characters and those in `kept`. */
void buffer_append_url_escaped(struct buffer *buffer, const char *text, const char *kept);
/* With its quotes. Bytes that are not UTF-8 become U+FFFD. */
void buffer_append_json_string(struct buffer *buffer, const char *text);
void buffer_append_xml_escaped(struct buffer *buffer, const char *text);
