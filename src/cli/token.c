#include "base/duration.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/local_server.h"

#include <stdio.h>

enum token_option {
    OPTION_REPOSITORY = 1,
    OPTION_REF,
    OPTION_READ,
    OPTION_READ_ONLY,
    OPTION_TTL,
    OPTION_REVOKE_ALL,
};

struct token_options {
    struct token_request order;
    const char *read_refs[JOB_MAX_SCOPES - 1];
    bool describes_token;
    bool revoke_all;
};

static enum status take_option(void *context, int option, const char *value, struct error *error)
{
    struct token_options *options = context;
    struct token_request *order = &options->order;
    options->describes_token |= option != OPTION_REVOKE_ALL;
    switch ((enum token_option)option) {
    case OPTION_REPOSITORY:
        order->repository = value;
        break;
    case OPTION_REF:
        order->ref = value;
        break;
    case OPTION_READ:
        if (order->read_ref_count == COUNT_OF(options->read_refs))
            return fail(error, STATUS_INVALID, "a token has at most %d refs", JOB_MAX_SCOPES);
        options->read_refs[order->read_ref_count++] = value;
        break;
    case OPTION_READ_ONLY:
        order->read_only = true;
        break;
    case OPTION_TTL:
        if (duration_parse(value, &order->lifetime_ms, error) != STATUS_OK)
            return fail(error, STATUS_INVALID, "--ttl: %s", error->message);
        break;
    case OPTION_REVOKE_ALL:
        options->revoke_all = true;
        break;
    }
    return STATUS_OK;
}

static enum status print_token(const struct settings *settings, const struct token_request *order,
                               struct error *error)
{
    struct buffer token = buffer_with_limit(HEADERS_MAX_BYTES);
    enum status status = management_mint(settings, order, &token, error);
    if (status == STATUS_OK)
        puts(buffer_text(&token));
    buffer_free(&token);
    return status;
}

static enum status revoke_all(const struct settings *settings, struct error *error)
{
    enum status status = management_call(settings, "DELETE", "/tokens", NULL, NULL, error);
    if (status == STATUS_OK)
        puts("Every token that this server has signed is now void.");
    return status;
}

enum status command_token(const struct settings *settings, int argument_count, char **arguments,
                          struct error *error)
{
    static const struct option known[] = {
        {"repository", required_argument, NULL, OPTION_REPOSITORY},
        {"ref", required_argument, NULL, OPTION_REF},
        {"read", required_argument, NULL, OPTION_READ},
        {"read-only", no_argument, NULL, OPTION_READ_ONLY},
        {"ttl", required_argument, NULL, OPTION_TTL},
        {"revoke-all", no_argument, NULL, OPTION_REVOKE_ALL},
        {0},
    };
    struct token_options options = {.order.read_refs = options.read_refs};
    struct option_reader reader = {known, take_option, &options, NULL};
    enum status status = options_read(argument_count, arguments, reader, error);
    if (status != STATUS_OK)
        return status;
    if (options.revoke_all && options.describes_token) {
        return fail(error, STATUS_INVALID,
                    "--revoke-all voids the tokens of every repository, and takes no other option");
    }
    if (options.revoke_all)
        return revoke_all(settings, error);
    if (!options.order.repository)
        return fail(error, STATUS_INVALID, "token needs --repository NAME");
    return print_token(settings, &options.order, error);
}
