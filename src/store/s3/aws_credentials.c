#include "store/s3/aws_credentials.h"

#include "base/text.h"
#include "store/wire/endpoint.h"
#include "store/wire/replies.h"

#include <arpa/inet.h>
#include <jansson.h>

#define ECS_AGENT_URL "http://169.254.170.2"
/* Away from EC2 nothing answers at that address, and start-up waits for this long. */
#define IMDS_TIMEOUT_MS (2 * SECOND_MS)

const char *aws_domain(const char *region)
{
    return text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

static enum status fill_temporary(struct credentials *credentials, const char *id,
                                  const char *secret, const char *token, const char *expiration,
                                  const char *source, struct error *error)
{
    if (!*id || !*secret || !time_parse(expiration, &credentials->expires_ms))
        return fail(error, STATUS_INVALID, "%s gave no keys, or no time at which they expire",
                    source);
    return credentials_fill(credentials, id, secret, token, source, error);
}

enum status aws_read_assumed_role(struct bytes body, struct credentials *credentials,
                                  struct error *error)
{
#define MEMBER(name) "AssumeRoleWithWebIdentityResult/Credentials/" name
    struct credentials given;
    char expiration[64];
    const struct xml_field fields[] = {
        XML_FIELD(MEMBER("AccessKeyId"), given.id),
        XML_FIELD(MEMBER("SecretAccessKey"), given.secret),
        XML_FIELD(MEMBER("SessionToken"), given.token),
        XML_FIELD(MEMBER("Expiration"), expiration),
    };
#undef MEMBER
    if (xml_read_fields(body, "AssumeRoleWithWebIdentityResponse", fields, COUNT_OF(fields),
                        error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "STS: %s", error->message);
    return fill_temporary(credentials, text_trim(given.id), text_trim(given.secret),
                          text_trim(given.token), text_trim(expiration), "STS", error);
}

enum status aws_read_role_keys(struct bytes body, const char *source,
                               struct credentials *credentials, struct error *error)
{
    json_t *reply = json_loadb(body.data, body.size, 0, NULL);
    const char *id = "";
    const char *secret = "";
    const char *token = "";
    const char *expiration = "";
    json_unpack(reply, "{s:s, s:s, s?s, s:s}", "AccessKeyId", &id, "SecretAccessKey", &secret,
                "Token", &token, "Expiration", &expiration);
    enum status status = fill_temporary(credentials, id, secret, token, expiration, source, error);
    json_decref(reply);
    return status;
}

static enum status assume_role(const struct aws_credentials *sources, const char *token,
                               struct credentials *credentials, struct error *error)
{
    const struct settings *settings = sources->settings;
    const char *endpoint = settings->aws_endpoint_url_sts ? settings->aws_endpoint_url_sts
                                                          : settings->aws_endpoint_url;
    struct buffer url = buffer_with_limit(SIZE_MAX);
    if (endpoint)
        buffer_format(&url, "%s/", endpoint);
    else
        buffer_format(&url, "https://sts.%s.%s/", sources->region, aws_domain(sources->region));
    const struct pair form[PAIRS_MAX] = {{"Action", "AssumeRoleWithWebIdentity"},
                                         {"Version", "2011-06-15"},
                                         {"RoleArn", settings->aws_role_arn},
                                         {"RoleSessionName", settings->aws_role_session_name},
                                         {"WebIdentityToken", token}};
    struct http_reply reply;
    enum status status = credentials_post(sources->http, url.data, form, "STS", &reply, error);
    if (status == STATUS_OK)
        status = aws_read_assumed_role(buffer_bytes(&reply.body), credentials, error);
    http_reply_free(&reply);
    buffer_free(&url);
    return status;
}

static enum status fetch_by_web_identity(const struct aws_credentials *sources,
                                         struct credentials *credentials, struct error *error)
{
    if (!sources->settings->aws_role_arn)
        return fail(error, STATUS_INVALID, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
    struct buffer contents = buffer_with_limit(TOKEN_MAX_BYTES);
    const char *token = NULL;
    enum status status = token_file_read(sources->settings->aws_web_identity_token_file,
                                         "AWS_WEB_IDENTITY_TOKEN_FILE", &contents, &token, error);
    if (status == STATUS_OK)
        status = assume_role(sources, token, credentials, error);
    buffer_free(&contents);
    return status;
}

/* Loopback, and the link-local addresses of the ECS and EKS agents. */
static bool is_on_this_host(const struct endpoint *endpoint)
{
    static const char *const names[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    char host[sizeof endpoint->host];
    text_copy(host, sizeof host, endpoint->host);
    char *port = strrchr(host, ':');
    if (port && !strchr(port, ']'))
        *port = '\0';
    for (size_t index = 0; index < COUNT_OF(names); index++)
        if (strcmp(host, names[index]) == 0)
            return true;
    struct in_addr address;
    return inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

enum status aws_container_url(const struct settings *settings, struct buffer *url,
                              struct error *error)
{
    const char *relative = settings->aws_container_credentials_relative_uri;
    if (relative) {
        buffer_format(url, ECS_AGENT_URL "%s%s", *relative == '/' ? "" : "/", relative);
        return STATUS_OK;
    }
    const char *setting = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
    const char *full = settings->aws_container_credentials_full_uri;
    struct endpoint endpoint;
    buffer_append(url, full, strcspn(full, "?"));
    enum status status = endpoint_parse(buffer_text(url), setting, &endpoint, error);
    buffer_append_text(url, full + strcspn(full, "?"));
    if (status == STATUS_OK && strcmp(endpoint.scheme, "https") != 0 && !is_on_this_host(&endpoint))
        return fail(error, STATUS_INVALID,
                    "%s must use https, or name loopback or the ECS or EKS agent", setting);
    return status;
}

static enum status ask_container_agent(const struct aws_credentials *sources, const char *url,
                                       const char *token, struct credentials *credentials,
                                       struct error *error)
{
    const char *source = "the container's credential agent";
    struct buffer authorization = buffer_with_limit(SIZE_MAX);
    if (token)
        buffer_format(&authorization, "Authorization: %s", token);
    const char *headers[] = {authorization.data, NULL};
    struct http_exchange exchange = {
        .method = "GET", .url = url, .headers = headers, .without_proxy = true};
    struct http_reply reply;
    enum status status = credentials_ask(sources->http, exchange, source, &reply, error);
    if (status == STATUS_OK)
        status = aws_read_role_keys(buffer_bytes(&reply.body), source, credentials, error);
    http_reply_free(&reply);
    buffer_free(&authorization);
    return status;
}

static enum status fetch_from_container(const struct aws_credentials *sources,
                                        struct credentials *credentials, struct error *error)
{
    const char *token = sources->settings->aws_container_authorization_token;
    const char *token_file = sources->settings->aws_container_authorization_token_file;
    struct buffer url = buffer_with_limit(SIZE_MAX);
    struct buffer contents = buffer_with_limit(TOKEN_MAX_BYTES);
    enum status status = aws_container_url(sources->settings, &url, error);
    if (status == STATUS_OK && token_file)
        status = token_file_read(token_file, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &contents,
                                 &token, error);
    if (status == STATUS_OK)
        status = ask_container_agent(sources, url.data, token, credentials, error);
    buffer_free(&contents);
    buffer_free(&url);
    return status;
}

/* Appends the reply's first line, or with `is_whole` all of it. */
static enum status ask_imds(const struct aws_credentials *sources, const char *method,
                            const char *path, const char *header, bool is_whole,
                            struct buffer *text, struct error *error)
{
    struct buffer url = buffer_with_limit(SIZE_MAX);
    buffer_format(&url, "%s/latest/%s", sources->settings->aws_ec2_metadata_service_endpoint, path);
    const char *headers[] = {header, NULL};
    struct http_exchange exchange = {.method = method,
                                     .url = url.data,
                                     .headers = headers,
                                     .timeout_ms = IMDS_TIMEOUT_MS,
                                     .without_proxy = true};
    struct http_reply reply;
    enum status status = credentials_ask(sources->http, exchange, "IMDS", &reply, error);
    const char *body = buffer_text(&reply.body);
    buffer_append(text, body, is_whole ? reply.body.size : strcspn(body, "\r\n"));
    /* This is the last resort, so silence most likely means that there is no such service. */
    if (status != STATUS_OK && reply.status == 0)
        status = STATUS_DENIED;
    http_reply_free(&reply);
    buffer_free(&url);
    return status;
}

static enum status fetch_from_instance(const struct aws_credentials *sources,
                                       struct credentials *credentials, struct error *error)
{
    struct buffer session = buffer_with_limit(TOKEN_MAX_BYTES);
    struct buffer role_path = buffer_with_limit(TOKEN_MAX_BYTES);
    struct buffer keys = buffer_with_limit(TOKEN_MAX_BYTES);
    const char *roles = "meta-data/iam/security-credentials/";
    buffer_append_text(&session, "x-aws-ec2-metadata-token: ");
    buffer_append_text(&role_path, roles);

    enum status status =
        ask_imds(sources, "PUT", "api/token", "x-aws-ec2-metadata-token-ttl-seconds: 60", false,
                 &session, error);
    if (status == STATUS_OK)
        status = ask_imds(sources, "GET", roles, session.data, false, &role_path, error);
    if (status == STATUS_OK)
        status = ask_imds(sources, "GET", role_path.data, session.data, true, &keys, error);
    if (status == STATUS_OK)
        status = aws_read_role_keys(buffer_bytes(&keys), "IMDS", credentials, error);
    buffer_free(&keys);
    buffer_free(&role_path);
    buffer_free(&session);
    return status;
}

enum status aws_credentials_fetch(const struct aws_credentials *sources,
                                  struct credentials *credentials, struct error *error)
{
    const struct settings *settings = sources->settings;
    if (settings->aws_access_key_id) {
        credentials->expires_ms = NEVER_EXPIRES;
        credentials->may_end_early = settings->aws_session_token != NULL;
        return credentials_fill(credentials, settings->aws_access_key_id,
                                settings->aws_secret_access_key, settings->aws_session_token,
                                "AWS_ACCESS_KEY_ID and its companions", error);
    }
    if (settings->aws_web_identity_token_file)
        return fetch_by_web_identity(sources, credentials, error);
    enum status status = aws_profile_fetch(settings, credentials, error);
    if (status != STATUS_ABSENT)
        return status;
    if (settings->aws_container_credentials_relative_uri ||
        settings->aws_container_credentials_full_uri)
        return fetch_from_container(sources, credentials, error);

    status = settings->aws_ec2_metadata_disabled
                 ? fail(error, STATUS_DENIED, "AWS_EC2_METADATA_DISABLED is set")
                 : fetch_from_instance(sources, credentials, error);
    if (status == STATUS_OK)
        return STATUS_OK;
    return fail(error, status,
                "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the "
                "server a role (%s)",
                error->message);
}
