/* The encodings of base/text.h. */
#include "base/text.h"

#include <ctype.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const char *const base64_digits[] = {
    [BASE64_STANDARD] = LETTERS_AND_DIGITS "+/",
    [BASE64_URL] = LETTERS_AND_DIGITS "-_",
};

void hex_encode(struct bytes bytes, char *text)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *data = bytes.data;
    for (size_t index = 0; index < bytes.size; index++) {
        *text++ = digits[data[index] >> 4];
        *text++ = digits[data[index] & 0xf];
    }
    *text = '\0';
}

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool hex_decode(const char *text, void *data, size_t size)
{
    uint8_t *bytes = data;
    for (size_t index = 0; index < size; index++) {
        int high = hex_value(*text++);
        int low = high < 0 ? -1 : hex_value(*text++);
        if (low < 0)
            return false;
        bytes[index] = (uint8_t)(high << 4 | low);
    }
    return *text == '\0';
}

void buffer_append_base64(struct buffer *buffer, struct bytes bytes, enum base64_alphabet alphabet)
{
    size_t size = alphabet == BASE64_URL ? (bytes.size * 4 + 2) / 3 : (bytes.size + 2) / 3 * 4;
    char *next = buffer_extend(buffer, size);
    if (!next)
        return;
    memset(next, '=', size);
    const char *digits = base64_digits[alphabet];
    const uint8_t *data = bytes.data;
    uint32_t bits = 0;
    int bit_count = 0;
    for (size_t index = 0; index < bytes.size; index++) {
        bits = bits << 8 | data[index];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            *next++ = digits[bits >> (bit_count - 6) & 0x3f];
    }
    if (bit_count > 0)
        *next = digits[bits << (6 - bit_count) & 0x3f];
}

bool base64_decode(struct bytes text, enum base64_alphabet alphabet, struct buffer *decoded)
{
    const char *data = text.data;
    size_t size = text.size;
    while (text.size % 4 == 0 && size > 0 && text.size - size < 2 && data[size - 1] == '=')
        size--;
    char *next = size % 4 == 1 ? NULL : buffer_extend(decoded, size * 3 / 4);
    if (!next)
        return false;
    const char *digits = base64_digits[alphabet];
    uint32_t bits = 0;
    int bit_count = 0;
    for (size_t index = 0; index < size; index++) {
        const char *digit = memchr(digits, data[index], 64);
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            *next++ = (char)(bits >> bit_count);
        }
    }
    return true;
}

void buffer_append_url_escaped(struct buffer *buffer, const char *text, const char *kept)
{
    for (; *text; text++)
        if (isalnum((uint8_t)*text) || strchr("-._~", *text) || (kept && strchr(kept, *text)))
            buffer_append(buffer, text, 1);
        else
            buffer_format(buffer, "%%%02X", (uint8_t)*text);
}

/* How many bytes at the start of `text` need no escape in JSON. */
static size_t json_plain_size(const char *text)
{
    for (const char *next = text;;) {
        uint8_t byte = (uint8_t)*next;
        size_t size = byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f;
        if (byte >= 0x80)
            size = utf8_character_size(next, strnlen(next, 4));
        if (size == 0)
            return (size_t)(next - text);
        next += size;
    }
}

void buffer_append_json_string(struct buffer *buffer, const char *text)
{
    buffer_append_text(buffer, "\"");
    for (;; text++) {
        size_t plain = json_plain_size(text);
        buffer_append(buffer, text, plain);
        text += plain;
        uint8_t byte = (uint8_t)*text;
        if (byte == '\0')
            break;
        if (byte == '"' || byte == '\\' || byte == '\n')
            buffer_format(buffer, "\\%c", byte == '\n' ? 'n' : byte);
        else
            buffer_format(buffer, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
    }
    buffer_append_text(buffer, "\"");
}

void buffer_append_xml_escaped(struct buffer *buffer, const char *text)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    while (*text) {
        size_t plain = strcspn(text, special);
        buffer_append(buffer, text, plain);
        text += plain;
        if (*text)
            buffer_append_text(buffer, entities[strchr(special, *text++) - special]);
    }
}
