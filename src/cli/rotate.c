/* `rotate`: has the running server replace a secret. */
#include "base/clock.h"
#include "base/duration.h"
#include "cli/command.h"
#include "cli/local_server.h"
#include "cli/terminal.h"
#include "engine/secrets.h"

enum rotate_option {
    OPTION_GRACE = 1,
    OPTION_NOW,
};

struct grace {
    const char *text; /* as it was written, or NULL for none */
    int64_t milliseconds;
    bool is_given;
};

static enum status take_option(void *context, int option, const char *value, struct error *error)
{
    struct grace *grace = context;
    if (grace->is_given)
        return fail(error, STATUS_INVALID, "give one of --grace and --now, once");
    *grace = (struct grace){.text = value, .is_given = true};
    if (option == OPTION_GRACE && age_parse(value, &grace->milliseconds, error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "--grace: %s. For none, use --now", error->message);
    return STATUS_OK;
}

static enum status rotate_management_key(const struct settings *settings, struct error *error)
{
    enum status status =
        management_call(settings, "POST", "/rotations/management-key", NULL, NULL, error);
    if (status != STATUS_OK)
        return status;
    char path[PATH_MAX];
    management_key_path(settings, path);
    print_line("The new key is in %s. Other replicas follow within 5 seconds.", path);
    print_line("Tokens made with the old key still work: `token --revoke-all` voids them.");
    return STATUS_OK;
}

static enum status rotate_signing_secret(const struct settings *settings, struct grace grace,
                                         struct error *error)
{
    json_t *body = json_pack("{s:I}", "graceSeconds", (json_int_t)(grace.milliseconds / SECOND_MS));
    enum status status =
        management_call(settings, "POST", "/rotations/signing-secret", body, NULL, error);
    json_decref(body);
    if (status != STATUS_OK)
        return status;
    if (grace.text)
        print_line("The secret is new. What the old one signed works for %s more.", grace.text);
    else
        print_line("The secret is new, and what the old one signed is void.");
    print_line("Replace any token from `actions-cached token` that must last longer.");
    return STATUS_OK;
}

enum status command_rotate(const struct settings *settings, int argument_count, char **arguments,
                           struct error *error)
{
    static const struct option known[] = {
        {"grace", required_argument, NULL, OPTION_GRACE},
        {"now", no_argument, NULL, OPTION_NOW},
        {0},
    };
    struct grace grace = {.text = "24h", .milliseconds = DEFAULT_GRACE_MS};
    int first_operand = 0;
    struct option_reader reader = {known, take_option, &grace, &first_operand};
    enum status status = options_read(argument_count, arguments, reader, error);
    if (status != STATUS_OK)
        return status;

    const char *secret = first_operand == argument_count - 1 ? arguments[first_operand] : "";
    if (strcmp(secret, "signing-secret") == 0)
        return rotate_signing_secret(settings, grace, error);
    if (strcmp(secret, "management-key") != 0)
        return fail(error, STATUS_INVALID, "rotate takes either management-key or signing-secret");
    if (grace.is_given)
        return fail(error, STATUS_INVALID, "management-key takes no option: its old key ends now");
    return rotate_management_key(settings, error);
}
