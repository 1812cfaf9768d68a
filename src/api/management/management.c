#include "api/management/management.h"

#include <errno.h>
#include <unistd.h>

enum status parameters_read(struct request *request, const struct parameter *parameters,
                            size_t count, struct error *error)
{
    struct parameter_reading reading = {
        .parameters = parameters, .count = count, .arena = &request->arena, .error = error};
    request_each_query(request, parameters_take_pair, &reading);
    return parameters_finish(&reading, buffer_bytes(&request->body));
}

void search_begin(const struct request *request)
{
    struct api_context *context = request->context;
    TEMP_FAILURE_RETRY(sem_wait(&context->search_turns));
}

void search_end(const struct request *request)
{
    struct api_context *context = request->context;
    sem_post(&context->search_turns);
}

static int append_piece(const char *piece, size_t size, void *reply)
{
    buffer_append(reply, piece, size);
    return 0;
}

void reply_append_json(struct request *request, json_t *value)
{
    json_dump_callback(value, append_piece, &request->reply, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

enum status reply_as_json(struct request *request)
{
    reply_header(request, "Cache-Control", "no-store");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return STATUS_OK;
}

enum status reply_with_json(struct request *request, json_t *value)
{
    reply_append_json(request, value);
    return reply_as_json(request);
}

json_t *json_unless_zero(int64_t number)
{
    return number != 0 ? json_integer(number) : json_null();
}

json_t *json_unless_empty(const char *text)
{
    return *text ? json_string(text) : json_null();
}
