/* Amazon's credential chain. The first source that is configured is the only one asked: the
 * environment, web identity, a profile, the container's agent (ECS, EKS Pod Identity), IMDSv2.
 * Files are read again at every fetch, because they rotate. */
#pragma once

#include "base/settings.h"
#include "store/wire/credentials.h"

struct aws_credentials {
    const struct settings *settings;
    const char *region;
    struct http_client *http;
};

/* As a credential_fetcher. */
MUST_CHECK enum status aws_credentials_fetch(const struct aws_credentials *sources,
                                             struct credentials *credentials, struct error *error);

/* The keys in the shared credentials file, else in the config file. STATUS_ABSENT if no profile is
 * named and the default one has no credentials. */
MUST_CHECK enum status aws_profile_fetch(const struct settings *settings,
                                         struct credentials *credentials, struct error *error);
/* The keys of one section of an INI file, which is cut up in place. STATUS_ABSENT if it has none.
 */
MUST_CHECK enum status aws_profile_read(char *text, const char *section,
                                        struct credentials *credentials, struct error *error);

/* Appends the address of the container's agent. STATUS_INVALID if keys would cross a network in
 * the clear. */
MUST_CHECK enum status aws_container_url(const struct settings *settings, struct buffer *url,
                                         struct error *error);

/* What STS answers to AssumeRoleWithWebIdentity. */
MUST_CHECK enum status aws_read_assumed_role(struct bytes body, struct credentials *credentials,
                                             struct error *error);
/* What a container's agent and IMDS answer. */
MUST_CHECK enum status aws_read_role_keys(struct bytes body, const char *source,
                                          struct credentials *credentials, struct error *error);

/* The domain under which Amazon's services of a region are. */
const char *aws_domain(const char *region);
