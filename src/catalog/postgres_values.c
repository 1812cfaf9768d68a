#include "catalog/postgres_values.h"

#include <endian.h>
#include <limits.h>

enum {
    NUMERIC_OID = 1700,
    NUMERIC_HEADER_BYTES = 8,
    NUMERIC_BASE = 10000,
    NUMERIC_NEGATIVE = 0x4000,
};

/* Fixed in Postgres's own catalog. */
static const struct {
    Oid element;
    Oid array;
} oids[] = {
    [VALUE_INTEGER] = {20, 1016},
    [VALUE_TEXT] = {25, 1009},
    [VALUE_BYTES] = {17, 1001},
};

/* Never a NULL pointer, which libpq would send as NULL. */
static struct bytes encode_value(const struct value *value, uint64_t *integer)
{
    if (value->type != VALUE_INTEGER)
        return value->bytes.data ? value->bytes : bytes_of_text("");
    *integer = htobe64((uint64_t)value->integer);
    return BYTES_OF(*integer);
}

static void append_word(struct buffer *buffer, size_t word)
{
    uint32_t encoded = htobe32((uint32_t)word);

    buffer_append(buffer, &encoded, sizeof encoded);
}

static void append_array(const struct query *query, size_t parameter, struct buffer *array)
{
    append_word(array, 1); /* dimensions */
    append_word(array, 0); /* no NULLs */
    append_word(array, oids[query->arguments[parameter].type].element);
    append_word(array, query->set_count);
    append_word(array, 1); /* the first index */
    for (size_t set = 0; set < query->set_count; set++) {
        uint64_t integer;
        struct bytes element =
            encode_value(&query->arguments[set * query->width + parameter], &integer);

        append_word(array, element.size);
        buffer_append(array, element.data, element.size);
    }
}

static void encode_arrays(const struct query *query, struct postgres_arguments *arguments)
{
    struct buffer *arrays = &arguments->arrays;

    *arrays = buffer_with_limit(INT_MAX);
    for (size_t index = 0; index < query->width; index++) {
        size_t start = arrays->size;

        append_array(query, index, arrays);
        arguments->types[index] = oids[query->arguments[index].type].array;
        arguments->sizes[index] = (int)(arrays->size - start);
        arguments->formats[index] = POSTGRES_BINARY;
    }
    REQUIRE(!arrays->overflowed);

    const char *next = arrays->data; /* only now has it stopped moving */
    for (size_t index = 0; index < query->width; next += arguments->sizes[index++])
        arguments->values[index] = next;
}

void postgres_encode(const struct query *query, size_t set, struct postgres_arguments *arguments)
{
    REQUIRE(query->width <= POSTGRES_MAX_PARAMETERS);
    if (query->mode == QUERY_FIRST) {
        encode_arrays(query, arguments);
        return;
    }
    for (size_t index = 0; index < query->width; index++) {
        const struct value *value = &query->arguments[set * query->width + index];
        struct bytes encoded = encode_value(value, &arguments->integers[index]);

        arguments->types[index] = oids[value->type].element;
        arguments->values[index] = encoded.data;
        arguments->sizes[index] = (int)encoded.size;
        arguments->formats[index] = POSTGRES_BINARY;
    }
}

static int64_t read_signed(const uint8_t *bytes, int size)
{
    uint64_t value = size > 0 && bytes[0] >= 0x80 ? UINT64_MAX : 0;

    for (int index = 0; index < size; index++)
        value = value << 8 | bytes[index];
    return (int64_t)value;
}

/* Four 16-bit fields (digit count, weight of the first digit, sign, scale), then 16-bit digits, of
 * which trailing zeros are left out. */
static int64_t read_numeric(const uint8_t *bytes, int size)
{
    int64_t weight = read_signed(bytes + 2, 2);
    uint64_t value = 0;

    for (int place = 0, offset = NUMERIC_HEADER_BYTES; place <= weight; place++, offset += 2)
        value = value * NUMERIC_BASE + (offset + 2 <= size ? read_signed(bytes + offset, 2) : 0);
    return (int64_t)(read_signed(bytes + 4, 2) == NUMERIC_NEGATIVE ? -value : value);
}

int64_t postgres_decode_integer(const PGresult *rows, int row, int column)
{
    const uint8_t *bytes = (const uint8_t *)PQgetvalue(rows, row, column);
    int size = PQgetlength(rows, row, column);

    if (PQftype(rows, column) == NUMERIC_OID && size >= NUMERIC_HEADER_BYTES)
        return read_numeric(bytes, size);
    return read_signed(bytes, size);
}
