#include "catalog/partition.h"

#include "base/crypto.h"

struct partition partition_of(const char *repository, const char *scope, const char *version)
{
    const struct bytes fields[] = {bytes_of_text(repository), bytes_of_text(scope),
                                   bytes_of_text(version)};
    struct digest digest = sha256_of_fields(fields, COUNT_OF(fields));
    struct partition partition;
    memcpy(&partition, &digest, sizeof partition);
    return partition;
}

void key_range_end(const char *prefix, struct buffer *end)
{
    /* Keys are UTF-8, which never holds this byte. */
    buffer_append_text(end, prefix);
    buffer_append(end, "\xff", 1);
}
