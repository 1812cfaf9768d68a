/* The two ends of `actions-cached copy`. An export is a POST, which closes it to the read-only key:
 * that key sees what is cached, and none of the bytes. */
#include "api/management/copy_order.h"
#include "api/management/management.h"
#include "base/text.h"
#include "engine/export.h"

enum {
    /* Holds the most entries, with all their text at its limit and escaped. */
    ORDER_MAX_BYTES = 4 * MIB,
    ORDER_EXPANSION = 16,
};

static void close_export(void *export)
{
    export_close(export);
}

static enum status read_export(void *export, char *data, size_t *size, struct error *error)
{
    return export_read(export, data, size, error);
}

static enum status export_payload(struct request *request, struct error *error)
{
    struct location_id location;
    enum status status = parameters_read(request, NULL, 0, error);
    if (status != STATUS_OK)
        return status;
    if (!hex_decode(request->parameter, &location, sizeof location))
        return fail(error, STATUS_ABSENT, "there is no such Storage Location");

    struct export *export = NULL;
    status = engine_open_export(services_of(request)->engine, location, &export, error);
    request_defer(request, close_export, export);
    if (status != STATUS_OK)
        return status;
    return reply_with_stream(request, HTTP_OK, export_size(export), read_export, export, error);
}

static enum status allow_order(struct request *request, struct error *error)
{
    (void)error;
    request_allow_body(request, ORDER_MAX_BYTES, ORDER_EXPANSION);
    return STATUS_OK;
}

static json_t *result_json(const struct copied_entry *entry)
{
    static const char *const outcome_names[] = {[COPY_COPIED] = "copied",
                                                [COPY_PRESENT] = "present",
                                                [COPY_GONE] = "gone",
                                                [COPY_FAILED] = "failed"};
    return json_pack("{s:s, s:I, s:s?}", "outcome", outcome_names[entry->outcome], "bytes",
                     (json_int_t)entry->copied_bytes, "problem",
                     entry->outcome == COPY_FAILED ? entry->problem.message : NULL);
}

static enum status copy_entries(struct request *request, struct error *error)
{
    struct api_context *context = request->context;
    struct copy copy = {.client = context->copy_client, .is_ending = &context->draining};
    /* All of this call is in its body. */
    struct parameter_reading query = {.error = error};
    request_each_query(request, parameters_take_pair, &query);
    enum status status = query.status;
    if (status == STATUS_OK)
        status = copy_order_read(buffer_bytes(&request->body), &request->arena, &copy, error);
    if (status == STATUS_OK)
        status = engine_copy(context->services.engine, &copy, error);
    if (status == STATUS_INVALID)
        return status;
    request_note(request, LOG_TEXT("from", copy.url));
    request_note(request, LOG_NUMBER("entries", copy.done));

    json_t *results = json_array();
    for (size_t index = 0; index < copy.done; index++)
        json_array_append_new(results, result_json(&copy.entries[index]));
    return reply_with_json(request, json_pack("{s:o, s:s?}", "results", results, "stopped",
                                              status == STATUS_OK ? NULL : error->message));
}

static const struct route copy_route[] = {
    {"POST", "/copy", "copy", copy_entries, allow_order},
};

const struct route_table copy_routes = {MANAGEMENT_TABLE(copy_route)};

static const struct route export_route[] = {
    {"POST", "/export/*", "export", export_payload, NULL},
};

const struct route_table export_routes = {MANAGEMENT_TABLE(export_route), .quiet = true};
