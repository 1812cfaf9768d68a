#include "base/job.h"

#include "base/settings.h"
#include "base/text.h"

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
