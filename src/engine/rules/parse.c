/* From YAML to rules. Rules delete things, so nothing is passed over: a key that is unknown,
 * repeated or left without a value is a mistake. */
#include "engine/rules.h"

#include "base/duration.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>
#include <yaml.h>

/* Text that is pasted from a web page may have it, and YAML does not take it for a space. */
#define NO_BREAK_SPACE "\u00a0"

enum {
    MOST_DEPTH = 16,  /* rules need 3 */
    MOST_NAMES = 256, /* anchors and %TAG directives */
};

struct reader {
    yaml_document_t document;
    struct error *error;
};

/* Reads a node into what `target` points at. */
typedef enum status node_reader(struct reader *reader, const yaml_node_t *node, void *target);
/* The same for a plain value. Its message need not say where that is. */
typedef enum status value_reader(const char *text, void *target, struct error *error);

/* A key of a mapping. It has either a list of items or a value. */
struct field {
    const char *name;
    void *target;
    value_reader *read_value;
    node_reader *read_item;
    bool is_given;
};

#define mistake(reader, node, ...)                                        \
    (error_describe((reader)->error, __VA_ARGS__),                        \
     fail((reader)->error, STATUS_INVALID, "line %zu: %s", line_of(node), \
          (reader)->error->message))

static size_t line_of(const yaml_node_t *node)
{
    return node->start_mark.line + 1;
}

/* NULL unless the node is one piece of text. */
static const char *text_of(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);
    return text && (!*text || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                               (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0)));
}

static enum status read_value(struct reader *reader, const yaml_node_t *node,
                              const struct field *field)
{
    if (is_null(node) || !text_of(node))
        return mistake(reader, node, "%s needs one value", field->name);
    if (field->read_value(text_of(node), field->target, reader->error) != STATUS_OK)
        return mistake(reader, node, "%s: %s", field->name, reader->error->message);
    return STATUS_OK;
}

/* One item may stand for a list of it. */
static enum status read_list(struct reader *reader, const yaml_node_t *node,
                             const struct field *field)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return is_null(node) ? STATUS_OK : field->read_item(reader, node, field->target);

    const yaml_node_item_t *item = node->data.sequence.items.start;
    const yaml_node_item_t *end = node->data.sequence.items.top;
    if (end - item > RULES_MAX_ITEMS)
        return mistake(reader, node, "%s has more than %d items", field->name, RULES_MAX_ITEMS);
    enum status status = STATUS_OK;
    for (; status == STATUS_OK && item < end; item++)
        status = field->read_item(reader, yaml_document_get_node(&reader->document, *item),
                                  field->target);
    return status;
}

static enum status want_keys(struct reader *reader, const yaml_node_t *node,
                             const struct field *fields)
{
    char space[ERROR_MESSAGE_BYTES];
    struct buffer names = buffer_over(space, sizeof space);
    for (const struct field *field = fields; field->name; field++)
        buffer_format(&names, "%s%s:",
                      field == fields ? ""
                      : field[1].name ? ", "
                                      : " or ",
                      field->name);
    if (text_of(node))
        return mistake(reader, node, "expected %s here, not '%.100s'", space, text_of(node));
    return mistake(reader, node, "expected %s here", space);
}

/* `fields` ends with a zeroed one. */
static enum status read_mapping(struct reader *reader, const yaml_node_t *node,
                                struct field *fields)
{
    if (node->type != YAML_MAPPING_NODE)
        return want_keys(reader, node, fields);

    enum status status = STATUS_OK;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         status == STATUS_OK && pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&reader->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(&reader->document, pair->value);
        struct field *field = fields;
        while (field->name && !(text_of(key) && strcasecmp(text_of(key), field->name) == 0))
            field++;
        if (!field->name)
            return want_keys(reader, key, fields);
        if (field->is_given)
            return mistake(reader, key, "%s is given twice", field->name);
        field->is_given = true;
        status = (field->read_item ? read_list : read_value)(reader, value, field);
    }
    return status;
}

static enum status read_pattern(const char *text, void *pattern, struct error *error)
{
    return pattern_parse(text, pattern, error);
}

static enum status read_match(const char *text, void *pattern, struct error *error)
{
    return pattern_parse_for_entries(text, pattern, error);
}

static enum status read_budget(const char *text, void *target, struct error *error)
{
    int64_t *bytes = target;
    if (strcasecmp(text, "none") == 0)
        return STATUS_OK;
    if (size_parse(text, bytes, error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "%s. For no budget, write none", error->message);
    /* Whoever means 500GiB must not be left with 500 bytes. */
    if (*bytes < MIB && isdigit((uint8_t)text[strlen(text) - 1]))
        return fail(error, STATUS_INVALID, "'%s' needs a unit, as in %sGiB", text, text);
    return STATUS_OK;
}

static enum status read_ref(const char *text, void *ref, struct error *error)
{
    bool is_branch = !text_after(text, "refs/") && *text != '*';
    if (strpbrk(text, " \t\n?["))
        return fail(error, STATUS_INVALID, "'%.200s' is not one ref, in which only * is special",
                    text);
    if (!text_format(ref, SCOPE_MAX_BYTES + 1, "%s%s", is_branch ? "refs/heads/" : "", text))
        return fail(error, STATUS_INVALID, "it is longer than %d bytes", SCOPE_MAX_BYTES);
    return STATUS_OK;
}

static enum status read_prefix(const char *text, void *prefix, struct error *error)
{
    if (strchr(text, '*'))
        return fail(error, STATUS_INVALID, "write how the keys start, with no *");
    if (!text_copy(prefix, KEY_MAX_BYTES + 1, text))
        return fail(error, STATUS_INVALID, "it is longer than %d bytes", KEY_MAX_BYTES);
    return STATUS_OK;
}

static enum status read_age(const char *text, void *milliseconds, struct error *error)
{
    return age_parse(text, milliseconds, error);
}

static enum status read_count(const char *text, void *target, struct error *error)
{
    int64_t *count = target;
    if (!parse_count(text, count) || *count == 0)
        return fail(error, STATUS_INVALID, "'%.100s' is not a whole number, 1 or more", text);
    return STATUS_OK;
}

static enum status read_allowed(struct reader *reader, const yaml_node_t *node, void *list)
{
    struct pattern pattern;
    enum status status =
        read_value(reader, node, &(struct field){"allow", &pattern, .read_value = read_pattern});
    if (status == STATUS_OK)
        pattern_list_add(list, &pattern);
    return status;
}

static enum status read_budget_rule(struct reader *reader, const yaml_node_t *node, void *target)
{
    struct rules *rules = target;
    struct budget_rule rule = {0};
    struct field fields[] = {{"match", &rule.match, .read_value = read_match},
                             {"budget", &rule.bytes, .read_value = read_budget},
                             {0}};
    enum status status = read_mapping(reader, node, fields);
    if (status != STATUS_OK)
        return status;
    if (!fields[0].is_given || !fields[1].is_given)
        return mistake(reader, node, "each of the repositories needs a match and a budget");
    for (size_t index = 0; index < rules->budget_count; index++)
        if (strcasecmp(rules->budgets[index].match.text, rule.match.text) == 0)
            return mistake(reader, node, "%s has a budget already", rule.match.text);

    rules->budgets = reallocate(rules->budgets, rules->budget_count + 1, sizeof rule);
    rules->budgets[rules->budget_count++] = rule;
    return STATUS_OK;
}

static enum status read_retention_rule(struct reader *reader, const yaml_node_t *node, void *target)
{
    struct rules *rules = target;
    struct retention_rule rule = {
        .line = line_of(node), .match = {.kind = PATTERN_ANY, .text = "*"}, .ref = "*"};
    struct field fields[] = {{"match", &rule.match, .read_value = read_match},
                             {"ref", rule.ref, .read_value = read_ref},
                             {"prefix", rule.prefix, .read_value = read_prefix},
                             {"unused-for", &rule.unused_ms, .read_value = read_age},
                             {"keep-newest", &rule.keep_newest, .read_value = read_count},
                             {0}};
    enum status status = read_mapping(reader, node, fields);
    if (status != STATUS_OK)
        return status;
    if (rule.unused_ms == 0 && rule.keep_newest == 0)
        return mistake(reader, node, "a retention rule needs unused-for or keep-newest");

    rules->retention = reallocate(rules->retention, rules->retention_count + 1, sizeof rule);
    rules->retention[rules->retention_count++] = rule;
    return STATUS_OK;
}

static enum status describe_syntax(const yaml_parser_t *parser, struct bytes yaml,
                                   struct error *error)
{
    const char *problem = parser->problem ? parser->problem : "out of memory";
    const char *context = parser->context ? parser->context : "";
    size_t line = parser->problem_mark.line + 1;
    /* A fault in the encoding comes with an offset instead. */
    for (size_t index = 0; index < parser->problem_offset && index < yaml.size; index++)
        line += ((const char *)yaml.data)[index] == '\n';

    error_describe(error, "line %zu: %s", line, problem);
    if (strstr(problem, "alias") || strstr(context, "alias"))
        error_describe(error, "line %zu: a value that starts with * needs quotes around it", line);
    else if (strstr(problem, "cannot start any token"))
        error_describe(error, "%s, such as a tab or a backquote", error->message);
    else if (memmem(yaml.data, yaml.size, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        error_describe(error, "%s, perhaps because the file has a no-break space", error->message);
    else if (*context)
        error_describe(error, "%s, %s that starts on line %zu", error->message, context,
                       parser->context_mark.line + 1);
    return STATUS_INVALID;
}

static enum status read_documents(yaml_parser_t *parser, struct bytes yaml, struct rules *rules,
                                  struct error *error)
{
    struct field fields[] = {{"allow", &rules->allow, .read_item = read_allowed},
                             {"repositories", rules, .read_item = read_budget_rule},
                             {"retention", rules, .read_item = read_retention_rule},
                             {0}};
    struct reader reader = {.error = error};
    enum status status = STATUS_OK;
    for (bool has_more = true; status == STATUS_OK && has_more;) {
        if (!yaml_parser_load(parser, &reader.document))
            return describe_syntax(parser, yaml, error);
        const yaml_node_t *root = yaml_document_get_root_node(&reader.document);
        has_more = root != NULL;
        if (root && !is_null(root))
            status = read_mapping(&reader, root, fields);
        yaml_document_delete(&reader.document);
    }
    return status;
}

/* As a failed command leaves the file that it was to write, perhaps with a byte order mark. */
static bool is_blank(struct bytes yaml)
{
    for (size_t index = 0; index < yaml.size; index++)
        if (isgraph(((const uint8_t *)yaml.data)[index]))
            return false;
    return true;
}

static void parser_open(yaml_parser_t *parser, struct bytes yaml)
{
    REQUIRE(yaml_parser_initialize(parser));
    yaml_parser_set_input_string(parser, yaml.data, yaml.size);
}

static int depth_change(yaml_token_type_t type)
{
    switch (type) {
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
        return 1;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
        return -1;
    default:
        return 0;
    }
}

/* libyaml's time grows with the square of the depth and of the names defined, and its loader cannot
 * be stopped. So these are counted first. Mistakes of syntax are left for the loader to report. */
static enum status check_limits(struct bytes yaml, struct error *error)
{
    yaml_parser_t parser;
    yaml_token_t token;
    int depth = 0;
    int names = 0;
    enum status status = STATUS_OK;
    parser_open(&parser, yaml);
    while (status == STATUS_OK && yaml_parser_scan(&parser, &token) &&
           token.type != YAML_NO_TOKEN) {
        const size_t line = token.start_mark.line + 1;
        depth = MAX(depth + depth_change(token.type), 0);
        names += token.type == YAML_ANCHOR_TOKEN || token.type == YAML_TAG_DIRECTIVE_TOKEN;
        if (depth > MOST_DEPTH)
            status = fail(error, STATUS_INVALID, "line %zu: it is nested more than %d deep", line,
                          MOST_DEPTH);
        else if (names > MOST_NAMES)
            status =
                fail(error, STATUS_INVALID,
                     "line %zu: the file defines more than %d anchors or tags", line, MOST_NAMES);
        yaml_token_delete(&token);
    }
    yaml_parser_delete(&parser);
    return status;
}

enum status rules_parse(struct bytes yaml, struct rules *rules, struct error *error)
{
    *rules = (struct rules){0};
    if (is_blank(yaml))
        return fail(error, STATUS_INVALID, "line 1: the file is empty. For no rules, write {}");
    enum status status = check_limits(yaml, error);
    if (status != STATUS_OK)
        return status;

    yaml_parser_t parser;
    parser_open(&parser, yaml);
    status = read_documents(&parser, yaml, rules, error);
    yaml_parser_delete(&parser);
    return status;
}

void rules_free(struct rules *rules)
{
    pattern_list_free(&rules->allow);
    free(rules->budgets);
    free(rules->retention);
    *rules = (struct rules){0};
}
