/* `rules check FILE`: finds a mistake without a server, and asks one what the rules would do. */
#include "engine/rules.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/local_server.h"
#include "cli/management_client.h"
#include "cli/terminal.h"

#include <inttypes.h>

static void print_change(const json_t *change)
{
    const char *name = repository_in(change);
    int64_t budget = number_in(change, "exceededBudgetBytes");
    if (json_is_true(json_object_get(change, "gainsAccess")))
        print_line("Admit     %s, which has been refused", name);
    if (json_is_true(json_object_get(change, "losesAccess")))
        print_line("Refuse    %s, which is admitted now", name);
    if (budget > 0)
        print_line("Evict     from %s, which holds %s on a budget of %s", name,
                   phrase_of_size(number_in(change, "sizeBytes")).text,
                   phrase_of_size(budget).text);
}

static void print_preview(const json_t *preview)
{
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json_object_get(preview, "repositories"), index, item)
        print_change(item);
    json_array_foreach (json_object_get(preview, "retention"), index, item)
        print_line("Remove    %s, %s, by the rule on line %" PRId64,
                   phrase_of_entries(number_in(item, "entries")).text,
                   phrase_of_size(number_in(item, "sizeBytes")).text, number_in(item, "line"));
    json_array_foreach (json_object_get(preview, "unresolvedNames"), index, item)
        print_line("Name      %s has no id yet, so what its jobs saved is not counted above",
                   json_string_value(item));
}

static void print_rules(const char *path, const struct rules *rules)
{
    print_line("%s has no mistakes.", path);
    for (size_t index = 0; index < rules->allow.count; index++)
        print_line("Allow     %s", rules->allow.items[index].text);
    for (size_t index = 0; index < rules->budget_count; index++) {
        const struct budget_rule *rule = &rules->budgets[index];
        print_line("Budget    %s for %s", rule->bytes ? phrase_of_size(rule->bytes).text : "none",
                   rule->match.text);
    }
    for (size_t index = 0; index < rules->retention_count; index++) {
        const struct retention_rule *rule = &rules->retention[index];
        print_line("Rule      on line %zu covers keys %s* on refs %s in repositories %s",
                   rule->line, rule->prefix, rule->ref, rule->match.text);
    }
}

static enum status ask_server(const struct settings *settings, struct bytes yaml, json_t **preview,
                              struct error *error)
{
    struct buffer encoded = buffer_with_limit(SIZE_MAX);
    buffer_append_base64(&encoded, yaml, BASE64_STANDARD);
    json_t *body = json_pack("{s:s}", "file", buffer_text(&encoded));
    enum status status = management_call(settings, "POST", "/rules/check", body, preview, error);
    json_decref(body);
    buffer_free(&encoded);
    return status;
}

static enum status report(const struct management_client *client, struct bytes yaml,
                          const struct rules *rules, struct error *error)
{
    json_t *preview = NULL;
    enum status status = ask_server(client->settings, yaml, &preview, error);
    if (!client->as_json) {
        print_rules(client->operands[1], rules);
        if (status == STATUS_OK)
            print_preview(preview);
        else
            print_line("Only a running server can say what it would remove: %s", error->message);
        status = STATUS_OK;
    } else if (status == STATUS_OK) {
        print_json(preview);
    }
    json_decref(preview);
    return status;
}

static enum status check(struct management_client *client, struct error *error)
{
    if (client->operand_count != 2 || strcmp(client->operands[0], "check") != 0)
        return fail(error, STATUS_INVALID, "write it as: actions-cached rules check FILE");
    const char *path = client->operands[1];
    struct buffer yaml = buffer_with_limit(RULES_MAX_BYTES);
    struct rules rules = {0};

    enum status status = file_read(path, &yaml, error);
    if (status == STATUS_OK && rules_parse(buffer_bytes(&yaml), &rules, error) != STATUS_OK)
        status = fail(error, STATUS_INVALID, "%s, %s", path, error->message);
    if (status == STATUS_OK)
        status = report(client, buffer_bytes(&yaml), &rules, error);
    rules_free(&rules);
    buffer_free(&yaml);
    return status;
}

enum status command_rules(const struct settings *settings, int argument_count, char **arguments,
                          struct error *error)
{
    static const struct management_option options[] = {{"json", OPTION_JSON, NULL}, {0}};
    return management_client_run(&(struct management_command){options, 2, check}, settings,
                                 argument_count, arguments, error);
}
