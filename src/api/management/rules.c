/* The management API's trial of a rules file. */
#include "engine/rules.h"

#include "api/json.h"
#include "api/management/management.h"
#include "base/text.h"

enum {
    BODY_MAX_BYTES = 2 * RULES_MAX_BYTES,
    BODY_EXPANSION = 64, /* YAML's nodes are much larger than their text */
};

static json_t *changes_json(const struct buffer *rows)
{
    json_t *items = json_array();
    const struct repository_change *changes = (const struct repository_change *)rows->data;
    for (size_t index = 0; index < rows->size / sizeof *changes; index++) {
        const struct repository_change *change = &changes[index];
        // clang-format off
        json_array_append_new(items, json_pack("{s:s, s:o, s:b, s:b, s:I, s:o}",
            "repoId", change->id,
            "repository", json_unless_empty(change->name),
            "gainsAccess", change->gains_access,
            "losesAccess", change->loses_access,
            "sizeBytes", (json_int_t)change->bytes,
            "exceededBudgetBytes", json_unless_zero(change->exceeded_budget)));
        // clang-format on
    }
    return items;
}

static json_t *preview_json(const struct rules *rules, const struct rules_preview *preview)
{
    json_t *removals = json_array();
    json_t *unresolved = json_array();
    for (size_t index = 0; index < rules->retention_count; index++) {
        // clang-format off
        json_array_append_new(removals, json_pack("{s:I, s:I, s:I}",
            "line", (json_int_t)rules->retention[index].line,
            "entries", (json_int_t)preview->removals[index].count,
            "sizeBytes", (json_int_t)preview->removals[index].bytes));
        // clang-format on
    }
    for (size_t index = 0; index < preview->unresolved.count; index++)
        json_array_append_new(unresolved, json_string(preview->unresolved.items[index].text));
    return json_pack("{s:o, s:o, s:o}", "repositories", changes_json(&preview->changes),
                     "retention", removals, "unresolvedNames", unresolved);
}

/* The file comes in base64, since YAML need not be in UTF-8. */
static enum status read_rules(struct request *request, struct rules *rules, struct error *error)
{
    /* It is longer than a parameter may be, so only the query is read as parameters. */
    struct parameter_reading query = {.error = error};
    request_each_query(request, parameters_take_pair, &query);
    json_t *body = NULL;
    enum status status = query.status;
    if (status == STATUS_OK)
        status = json_read_object(buffer_bytes(&request->body), &body, error);
    if (status != STATUS_OK)
        return status;
    const char *encoded = json_string_value(json_object_get(body, "file"));
    struct buffer yaml = buffer_with_limit(RULES_MAX_BYTES);
    if (encoded && base64_decode(bytes_of_text(encoded), BASE64_STANDARD, &yaml) &&
        !yaml.overflowed)
        status = rules_parse(buffer_bytes(&yaml), rules, error);
    else
        status = fail(error, STATUS_INVALID, "file must be at most %d bytes, in base64",
                      RULES_MAX_BYTES);
    buffer_free(&yaml);
    json_decref(body);
    return status;
}

static enum status check_rules(struct request *request, struct error *error)
{
    struct rules rules = {0};
    struct rules_preview preview = {0};
    enum status status = read_rules(request, &rules, error);
    if (status == STATUS_OK) {
        search_begin(request);
        status = engine_preview_rules(services_of(request)->engine, &rules, &preview, error);
        search_end(request);
    }
    if (status == STATUS_OK)
        status = reply_with_json(request, preview_json(&rules, &preview));
    rules_preview_free(&preview);
    rules_free(&rules);
    return status;
}

static enum status allow_file(struct request *request, struct error *error)
{
    (void)error;
    request_allow_body(request, BODY_MAX_BYTES, BODY_EXPANSION);
    return STATUS_OK;
}

static const struct route routes[] = {
    {"POST", "/rules/check", "check rules", check_rules, allow_file},
};

const struct route_table rules_routes = {MANAGEMENT_TABLE(routes)};
