/* Keys in the shared credentials and config files. A profile that gets its keys in another way is
 * refused by name: going on down the chain would act as someone whom the user did not choose. */
#include "store/s3/aws_credentials.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

struct profile {
    const char *id;
    const char *secret;
    const char *token;
    const char *unsupported;
};

static void read_assignment(char *line, struct profile *profile)
{
    static const char *const other_ways[] = {"role_arn", "credential_process", "sso_session",
                                             "sso_start_url"};
    const char *name = text_trim(strsep(&line, "="));
    const char *value = line ? text_trim(line) : "";
    if (!*value)
        return;
    if (strcasecmp(name, "aws_access_key_id") == 0)
        profile->id = value;
    else if (strcasecmp(name, "aws_secret_access_key") == 0)
        profile->secret = value;
    else if (strcasecmp(name, "aws_session_token") == 0)
        profile->token = value;
    for (size_t index = 0; index < COUNT_OF(other_ways); index++)
        if (strcasecmp(name, other_ways[index]) == 0)
            profile->unsupported = other_ways[index];
}

enum status aws_profile_read(char *text, const char *section, struct credentials *credentials,
                             struct error *error)
{
    const char *byte_order_mark = "\xEF\xBB\xBF";
    struct profile profile = {0};
    bool is_inside = false;
    if (text_after(text, byte_order_mark))
        text += strlen(byte_order_mark);
    while (text) {
        char *line = text_trim(strsep(&text, "\n"));
        if (*line == '[') {
            line++;
            is_inside = strcmp(text_trim(strsep(&line, "]")), section) == 0;
        } else if (is_inside) {
            read_assignment(line, &profile);
        }
    }
    if (profile.unsupported)
        return fail(error, STATUS_INVALID, "[%s] uses %s, which is not supported", section,
                    profile.unsupported);
    if (!profile.id && !profile.secret)
        return fail(error, STATUS_ABSENT, "[%s] has no keys", section);
    if (!profile.id || !profile.secret)
        return fail(error, STATUS_INVALID,
                    "[%s] needs both aws_access_key_id and aws_secret_access_key", section);
    credentials->expires_ms = NEVER_EXPIRES;
    credentials->may_end_early = profile.token != NULL;
    return credentials_fill(credentials, profile.id, profile.secret, profile.token, "the profile",
                            error);
}

/* A service may be barred from its home folder, so only a file that the user named must be
 * readable. */
static enum status read_file(const char *given_path, const char *usual_name, const char *section,
                             struct credentials *credentials, struct error *error)
{
    const char *home = getenv("HOME");
    char usual_path[PATH_MAX];
    if (!given_path &&
        !(home && text_format(usual_path, sizeof usual_path, "%s/.aws/%s", home, usual_name)))
        return STATUS_ABSENT;
    const char *path = given_path ? given_path : usual_path;

    struct buffer contents = buffer_with_limit(MIB);
    enum status status = file_read(path, &contents, error);
    if (status != STATUS_OK)
        status = given_path && status != STATUS_ABSENT ? STATUS_INVALID : STATUS_ABSENT;
    else if (!contents.data)
        status = STATUS_ABSENT;
    else if ((status = aws_profile_read(contents.data, section, credentials, error)) != STATUS_OK)
        error_describe(error, "%s: %s", path, error->message);
    buffer_free(&contents);
    return status;
}

enum status aws_profile_fetch(const struct settings *settings, struct credentials *credentials,
                              struct error *error)
{
    const char *name = settings->aws_profile ? settings->aws_profile : "default";
    char section[256];
    text_format(section, sizeof section, "%s%s", strcmp(name, "default") ? "profile " : "", name);

    /* The config file comes first, for it may say that the other's keys only lead to a role. */
    enum status in_config =
        read_file(settings->aws_config_file, "config", section, credentials, error);
    if (in_config != STATUS_OK && in_config != STATUS_ABSENT)
        return in_config;
    struct credentials shared = {0};
    enum status status =
        read_file(settings->aws_shared_credentials_file, "credentials", name, &shared, error);
    if (status == STATUS_OK)
        *credentials = shared;
    if (status != STATUS_ABSENT)
        return status;
    if (in_config == STATUS_ABSENT && settings->aws_profile)
        return fail(error, STATUS_INVALID,
                    "AWS_PROFILE: neither the credentials file nor the config file has keys for %s",
                    name);
    return in_config;
}
