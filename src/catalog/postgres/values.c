#include "catalog/postgres/values.h"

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

static void begin_array(struct postgres_arguments *arguments, enum value_type type, size_t length)
{
    const uint32_t header[] = {htobe32(1) /* dimension */, 0 /* NULLs */,
                               htobe32(oids[type].element), htobe32((uint32_t)length),
                               htobe32(1) /* the first subscript */};

    REQUIRE(arguments->count < POSTGRES_MAX_PARAMETERS);
    buffer_append(&arguments->arrays, header, sizeof header);
    arguments->types[arguments->count] = oids[type].array;
    arguments->formats[arguments->count] = POSTGRES_BINARY;
    arguments->sizes[arguments->count++] = sizeof header;
}

static void append_element(struct postgres_arguments *arguments, const struct value *value)
{
    uint64_t integer;
    struct bytes element = encode_value(value, &integer);
    uint32_t size = htobe32((uint32_t)element.size);

    buffer_append(&arguments->arrays, &size, sizeof size);
    buffer_append(&arguments->arrays, element.data, element.size);
    arguments->sizes[arguments->count - 1] += (int)(sizeof size + element.size);
}

static void append_bounds(struct postgres_arguments *arguments, const struct query *queries,
                          size_t count, bool are_last)
{
    size_t sets_before = 0;

    begin_array(arguments, VALUE_INTEGER, count);
    for (size_t index = 0; index < count; sets_before += queries[index++].set_count) {
        size_t subscript = sets_before + (are_last ? queries[index].set_count : 1);

        append_element(arguments, &(struct value){VALUE_INTEGER, .integer = (int64_t)subscript});
    }
}

void postgres_encode_together(const struct query *queries, size_t count,
                              struct postgres_arguments *arguments)
{
    size_t set_count = 0;

    for (size_t index = 0; index < count; index++)
        set_count += queries[index].set_count;
    arguments->arrays = buffer_with_limit(INT_MAX);
    for (size_t parameter = 0; parameter < queries->width; parameter++) {
        begin_array(arguments, queries->arguments[parameter].type, set_count);
        for (const struct query *query = queries; query < queries + count; query++)
            for (size_t set = 0; set < query->set_count; set++)
                append_element(arguments, &query->arguments[set * query->width + parameter]);
    }
    append_bounds(arguments, queries, count, false);
    append_bounds(arguments, queries, count, true);
    REQUIRE(!arguments->arrays.overflowed);

    const char *next = arguments->arrays.data; /* only now has it stopped moving */
    for (int index = 0; index < arguments->count; next += arguments->sizes[index++])
        arguments->values[index] = next;
}

void postgres_encode(const struct query *query, struct postgres_arguments *arguments)
{
    REQUIRE(query->width <= POSTGRES_MAX_PARAMETERS);
    arguments->count = (int)query->width;
    for (size_t index = 0; index < query->width; index++) {
        const struct value *value = &query->arguments[index];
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
