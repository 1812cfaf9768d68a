#include "keys.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum {
    GROUPS = 1024,
    GROUP_DIGITS = 3,
    WORD_DIGITS = 16,
    HASH_DIGITS = 64
};

/* The SplitMix64 step: one-to-one, so different numbers never make the same key. */
static uint64_t scramble(uint64_t value)
{
    value += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

static void append_hex(struct key *key, uint64_t value, unsigned digits)
{
    while (digits-- > 0)
        key->text[key->length++] = "0123456789abcdef"[(value >> (4 * digits)) & 15];
}

static void append_hash(struct key *key, uint64_t value)
{
    for (unsigned digits = 0; digits < HASH_DIGITS; digits += WORD_DIGITS) {
        value = scramble(value);
        append_hex(key, value, WORD_DIGITS);
    }
}

static bool skip(const char **text, const char *placeholder)
{
    const char *rest = **text == '{' ? text_after(*text, placeholder) : NULL;
    if (rest)
        *text = rest;
    return rest != NULL;
}

static bool expand(struct key *key, const char *pattern, uint64_t entry, uint64_t unique)
{
    key->length = 0;
    while (*pattern && key->length + HASH_DIGITS <= KEY_TEXT_MAX_BYTES)
        if (skip(&pattern, "{entry}"))
            append_hash(key, entry);
        else if (skip(&pattern, "{unique}"))
            append_hash(key, unique);
        else if (skip(&pattern, "{group}"))
            append_hex(key, entry % GROUPS, GROUP_DIGITS);
        else if (isalnum((unsigned char)*pattern) || strchr("-._", *pattern))
            key->text[key->length++] = *pattern++;
        else
            break;
    key->text[key->length] = '\0';
    return !*pattern;
}

bool key_pattern_is_valid(const char *pattern)
{
    struct key key;
    return expand(&key, pattern, 0, 0);
}

void key_make(struct key *key, const struct plan *plan, size_t index, uint64_t operation)
{
    uint64_t unique = plan->salt + operation;
    uint64_t position = plan->random_order ? scramble(unique) : operation;
    expand(key, plan->keys[index], plan->first_entry + position % plan->entries, unique);
}
