#include "base/job.h"

#include "base/settings.h"
#include "base/text.h"

#include <strings.h>

const char *claims_after(const char *claims, const char *start)
{
    const char *rest = NULL;
    for (; claims && *claims && !rest; claims += strlen(claims) + 1)
        rest = text_after(claims, start);
    return rest;
}

bool issuer_is_github(const char *issuer)
{
    /* An enterprise's own issuer is a path below GitHub's. Older tokens have no scheme. */
    return strcmp(issuer, GITHUB_ISSUER) == 0 || text_after(issuer, GITHUB_ISSUER "/") ||
           strcmp(issuer, "vstoken.actions.githubusercontent.com") == 0;
}

bool is_repository_name(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const size_t owner = strspn(text, allowed);
    const size_t name = text[owner] == '/' ? strspn(text + owner + 1, allowed) : 0;
    return owner > 0 && name > 0 && text[owner + 1 + name] == '\0';
}

bool is_of_forge(const char *repository)
{
    return strncasecmp(repository, FORGEJO_PREFIX, strlen(FORGEJO_PREFIX)) == 0 ||
           strncasecmp(repository, GITEA_PREFIX, strlen(GITEA_PREFIX)) == 0;
}
