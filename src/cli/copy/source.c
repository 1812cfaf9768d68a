#include "cli/copy/source.h"

#include "base/text.h"
#include "cli/copy/foreign.h"
#include "cli/terminal.h"
#include "engine/copy.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    ANSWER_MAX_BYTES = 16 * MIB
};

static enum status read_answer(const struct http_reply *reply, json_t **answer, struct error *error)
{
    *answer = json_loads(buffer_text(&reply->body), 0, NULL);
    const char *message = text_in(*answer, "message");
    if (reply->status == 200 && *answer)
        return STATUS_OK;
    if (reply->status == 400)
        return fail(error, STATUS_INVALID, "%s", message);
    if (reply->status == 401)
        return fail(error, STATUS_UNAUTHENTICATED, "the source refuses SOURCE_MANAGEMENT_API_KEY");
    if (reply->status >= 500 && *message)
        return fail(error, STATUS_UNAVAILABLE, "the source answers: %s", message);
    return fail(error, reply->status == 404 ? STATUS_ABSENT : STATUS_UNAVAILABLE,
                "the source answers with status %ld, and not as a management API. Does --from name "
                "its MANAGEMENT_PORT, if it has one?",
                reply->status);
}

enum status copy_source_get(const struct copy_source *source, const char *path, json_t **answer,
                            struct error *error)
{
    struct buffer url = buffer_with_limit(SIZE_MAX);
    struct buffer key = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s/management-api%s", source->url, path);
    buffer_format(&key, "X-Api-Key: %s", source->key);
    const struct http_exchange exchange = {.method = "GET",
                                           .url = url.data,
                                           .headers = (const char *const[]){key.data, NULL},
                                           .reply_limit_bytes = ANSWER_MAX_BYTES};
    struct http_reply reply;
    *answer = NULL;
    enum status status = http_client_send(source->client, &exchange, &reply, error);
    if (status == STATUS_OK)
        status = read_answer(&reply, answer, error);
    else
        error_describe(error, "no answer from the source: %s", error->message);
    http_reply_free(&reply);
    buffer_free(&key);
    buffer_free(&url);
    return status;
}

enum status copy_source_list(const struct copy_source *source, int page_size,
                             const char *parameters, json_t *items, int64_t *total,
                             struct error *error)
{
    struct buffer path = buffer_with_limit(SIZE_MAX);
    buffer_format(&path, "/cache-entries?itemsPerPage=%d%s", page_size, parameters);
    json_t *page = NULL;
    enum status status = copy_source_get(source, path.data, &page, error);
    if (status == STATUS_OK && json_array_extend(items, json_object_get(page, "items")) != 0)
        status = fail(error, STATUS_UNAVAILABLE, "the source's answer is not a list of entries");
    if (total)
        *total = number_in(page, "total");
    json_decref(page);
    buffer_free(&path);
    return status;
}

static int64_t id_of(const json_t *entry)
{
    int64_t id = 0;
    return parse_count(text_in(entry, "id"), &id) && id < INT64_MAX ? id : 0;
}

/* Each kind of source is known by the members of its newest entry. */
static enum status open_by_sample(struct copy_source *source, json_t *samples, struct error *error)
{
    const json_t *newest = json_array_get(samples, 0);
    source->is_foreign = !json_object_get(newest, "hits");
    if (source->is_foreign)
        return foreign_open(source, error);
    if (!json_object_get(newest, "toolHeaders"))
        return fail(error, STATUS_CONFLICT,
                    "the source is release 0.2.0 or older, which cannot hand its entries over. "
                    "Upgrade it in place, which keeps them, and copy again");
    source->least_id = 1;
    source->greatest_id = id_of(newest);
    return copy_source_list(source, 1, source->filters, samples, &source->total, error);
}

enum status copy_source_open(struct copy_source *source, struct error *error)
{
    source->client = http_client_open(1);
    json_t *samples = json_array();
    enum status status = copy_source_list(source, 1, "", samples, NULL, error);
    if (status == STATUS_OK && json_array_size(samples) > 0)
        status = open_by_sample(source, samples, error);
    json_decref(samples);
    return status;
}

void copy_source_close(struct copy_source *source)
{
    http_client_close(source->client);
    json_decref(source->unread);
}

enum status copy_source_next(struct copy_source *source, json_t *entries, struct error *error)
{
    if (source->is_foreign)
        return foreign_next(source, entries, error);
    if (source->greatest_id == 0)
        return STATUS_OK;

    struct buffer parameters = buffer_with_limit(SIZE_MAX);
    buffer_format(&parameters, "%s&sort=oldest&countLimit=1&minId=%" PRId64 "&maxId=%" PRId64,
                  source->filters, source->least_id, source->greatest_id);
    enum status status =
        copy_source_list(source, COPY_MAX_ENTRIES, parameters.data, entries, NULL, error);
    buffer_free(&parameters);
    int64_t last_id = id_of(json_array_get(entries, json_array_size(entries) - 1));
    if (last_id < source->least_id)
        source->greatest_id = 0;
    source->least_id = last_id + 1;
    return status;
}
