#include "engine/save/cut_runs.h"

#include "base/memory.h"
#include "catalog/checksums.h"
#include "store/checked_reader.h"

#include <stdlib.h>
#include <sys/param.h>

/* A run of a Part, read as though its bytes were a payload. */
struct run_source {
    struct checksum_source source;
    struct checksum_run run;
};

static enum status load_run(const struct checksum_source *source, int64_t from, int64_t to,
                            struct buffer *chunks, struct error *error)
{
    (void)error;
    const struct checksum_run *run = &((const struct run_source *)source)->run;
    chunks_of_run((struct run_view){0, run->size, run->sums}, from, to, chunks);
    return STATUS_OK;
}

static enum status sum_range(struct store *store, struct payload_range range,
                             struct checksummer *summer, struct error *error)
{
    struct checked_reader *reader = checked_reader_open(store, range, READ_NEAREST);
    char *chunk = reallocate(NULL, CHECKSUM_CHUNK_BYTES, 1);
    enum status status = STATUS_OK;
    while (status == STATUS_OK && checksummer_run(summer)->size < range.length) {
        size_t size = CHECKSUM_CHUNK_BYTES;
        status = checked_read(reader, chunk, &size, error);
        if (status == STATUS_OK)
            checksummer_add(summer, (struct bytes){chunk, size});
    }
    free(chunk);
    checked_reader_close(reader);
    return status;
}

/* `edge` is where the extent starts or ends in its Part. */
static enum status replace_at(struct engine *engine, struct location_id upload,
                              const struct extent *extent, int64_t edge, struct error *error)
{
    struct run_source cut = {.source = {load_run}};
    const struct checksum_run *run = &cut.run;
    enum status status = catalog_find_run_across(engine->catalog, upload, extent->object.name, edge,
                                                 &cut.run, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? STATUS_OK : status;

    const struct extent stored = {extent->object, run->position, run->size};
    const struct payload whole_run = {upload, run->size, &stored, 1, &cut.source};
    int64_t from = MAX(run->position, extent->offset);
    int64_t to = MIN(run->position + run->size, extent->offset + extent->length);

    struct checksummer *summer = checksummer_open(from);
    status = sum_range(engine->store,
                       (struct payload_range){&whole_run, from - run->position, to - from}, summer,
                       error);
    if (status == STATUS_OK)
        status = catalog_add_part_checksums(engine->catalog, upload, extent->object.name,
                                            checksummer_run(summer), error);
    checksummer_close(summer);
    return status;
}

enum status cut_runs_replace(struct engine *engine, const struct payload *payload,
                             struct error *error)
{
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < payload->extent_count; index++) {
        const struct extent *extent = &payload->extents[index];
        status = replace_at(engine, payload->location, extent, extent->offset, error);
        if (status == STATUS_OK)
            status = replace_at(engine, payload->location, extent, extent->offset + extent->length,
                                error);
    }
    return status;
}
