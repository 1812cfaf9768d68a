/* The subcommands, each declared once. */
#pragma once

#include "base/settings.h"

#include <getopt.h>

/* COMMAND(function, name, its arguments, help). The first runs when none is named. */
// clang-format off
#define COMMANDS(COMMAND) \
    COMMAND(command_serve, "serve", "", "Run the server. This is the default.") \
    COMMAND(command_status, "status", "[--json]", "Show the server's health, its usage by repository, and the repositories that it refused.") \
    COMMAND(command_list, "list", "[PREFIX] [FILTER]... [--sort ORDER] [--limit 20] [--page 1] [--json]", "List entries. The filters are --key, --prefix, --repository, --ref, --branch, --run, --version, --tool, --older-than, --newer-than and --unused-for, with ages such as 7d. The orders are newest, oldest, largest, smallest, most-hit, most-recent, least-recent and next-evicted.") \
    COMMAND(command_explain, "explain", "[KEY [RESTORE_KEY]...] [--repository NAME] [--ref REF]... [--version VERSION] [--tool TOOL] [--json]", "Say whether a key would hit and, if not, why. What is left out is taken from its last lookup. With no key, list recent misses, narrowed by --repository, --run, --tool and --limit.") \
    COMMAND(command_delete, "delete", "(ID... | FILTER... | --all) [--dry-run] [--yes] [--json]", "Delete entries, chosen by id or by the filters of list. It asks before deleting more than 10.") \
    COMMAND(command_copy, "copy", "--from URL [PREFIX] [FILTER]... [--json]", "Copy entries into this server from another, or from github-actions-cache-server, whose key is in SOURCE_MANAGEMENT_API_KEY. It takes the filters of list. Run it again to resume.") \
    COMMAND(command_cleanup, "cleanup", "[--job NAME] [--json]", "Run expiry, eviction and the sweeps now, and say what they freed.") \
    COMMAND(command_rules, "rules", "check FILE [--json]", "Find the mistakes in a RULES_FILE, and say what it would admit and remove on the running server.") \
    COMMAND(command_verify, "verify", "[--json]", "Read every payload now, and remove the entries whose bytes are damaged or missing. On a bucket this downloads all of it.") \
    COMMAND(command_connect_runner, "connect-runner", "(--url URL [--tools NAME,...] | --undo) RUNNER_DIR", "Send a stock runner's caches, and those of the build tools named, to the server at URL, or restore its folder.") \
    COMMAND(command_check, "check", "[--url URL]", "Save and restore on both protocols, and print the speeds or what failed.") \
    COMMAND(command_health, "health", "", "Succeed if the server on this host answers.") \
    COMMAND(command_forget_owner, "forget-owner", "OWNER", "Untie an owner's name in the allow-list from its id, so that it admits whoever has the name now.") \
    COMMAND(command_rotate, "rotate", "management-key | signing-secret [--grace 24h | --now]", "Replace the generated management key, or the secret that signs tokens and URLs, on every replica. What the old secret signed works until the grace period ends.") \
    COMMAND(command_token, "token", "--repository NAME [--ref REF] [--read REF]... [--read-only] [--ttl 24h] | --revoke-all", "Print a token that the running server signs, or void all such tokens.")
// clang-format on

/* `arguments[0]` is the subcommand's name; the flags of settings are already taken out. The caller
 * prints a failure's message, and exits with 2 for STATUS_INVALID and 1 for any other; but
 * silently with 3 for STATUS_ABSENT with an empty message. */
typedef enum status command_function(const struct settings *settings, int argument_count,
                                     char **arguments, struct error *error);

#define COMMAND_DECLARATION(function, ...) command_function function;
COMMANDS(COMMAND_DECLARATION)
#undef COMMAND_DECLARATION

/* Runs the command line, and returns the exit status. */
int cli_run(char **arguments, const char *const *environment);

/* Takes one option: `option` is its `val` in the table, and `value` NULL if it has none. */
typedef enum status option_taker(void *context, int option, const char *value, struct error *error);

/* A zeroed one accepts no arguments. */
struct option_reader {
    const struct option *options; /* long ones, as for getopt_long */
    option_taker *take;
    void *context;
    int *first_operand; /* if given, operands are allowed, and this is set to their index */
};

/* An unknown option, a missing value and an operand that is not allowed are STATUS_INVALID. */
MUST_CHECK enum status options_read(int argument_count, char **arguments,
                                    struct option_reader reader, struct error *error);
