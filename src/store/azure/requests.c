/* Where Azure's requests go, what they carry, and what its refusals mean. */
#include "store/azure/azure.h"

#include "base/text.h"

#include <time.h>

void azure_append_path(const struct wire *wire, const struct endpoint *endpoint, const char *name,
                       struct buffer *path)
{
    buffer_format(path, "%s/%s%s", endpoint->path, wire->bucket_name, name ? "/" : "");
    if (name)
        buffer_append_url_escaped(path, name, "/");
}

static void add_signed_header(struct attempt *attempt, const char *name, const char *value)
{
    pairs_add(attempt->call.headers, name, value);
    attempt_add_header(attempt, name, value);
}

static void prepare(const struct wire *wire, struct attempt *attempt)
{
    const struct azure_account *account = &((const struct azure *)wire)->account;
    const struct call *call = &attempt->call;
    if (call->route == AZURE_ACCOUNT)
        buffer_format(&attempt->path, "%s/", wire->endpoint.path);
    else
        azure_append_path(wire, &wire->endpoint, call->name, &attempt->path);

    char date[TIME_TEXT_BYTES];
    time_t now = clock_now(&wire->clock) / SECOND_MS;
    REQUIRE(strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime_r(&now, &(struct tm){0})));
    add_signed_header(attempt, "x-ms-date", date);
    add_signed_header(attempt, "x-ms-version", AZURE_VERSION);
    if (call->source)
        add_signed_header(attempt, "content-md5", call->md5.text);

    if (account->key_size) {
        azure_sign_attempt(account, attempt);
    } else if (*account->sas) {
        attempt->signed_query = account->sas;
    } else {
        attempt_add_bearer(attempt, "authorization");
        if (call->route == AZURE_COPY)
            attempt_add_bearer(attempt, "x-ms-copy-source-authorization");
    }
}

static const struct meaning meanings[] = {
    {"Md5Mismatch", VERDICT_TRY_AGAIN, DAMAGED_IN_TRANSIT},
    {"AuthenticationFailed", VERDICT_RENEW_CREDENTIALS,
     "the key, SAS or token is wrong or has expired, or this host's clock is wrong"},
    {"InvalidAuthenticationInfo", VERDICT_RENEW_CREDENTIALS,
     "the token has expired, or is from another tenant than the account's"},
    {"AuthorizationFailure", VERDICT_REFUSED,
     "check the credentials, and that the account's firewall admits this host"},
    {"KeyBasedAuthenticationNotPermitted", VERDICT_REFUSED,
     "the account takes no keys: set STORAGE_AZBLOB_ACCOUNT in place of the connection string"},
    {"ContainerNotFound", VERDICT_REFUSED,
     "the bucket does not exist: check STORAGE_AZBLOB_CONTAINER"},
    {0},
};

/* A proxy's own page is no success, whatever its status. */
static bool is_foreign_success(const struct answer *answer)
{
    return answer->reply.status / 100 == 2 && !http_reply_header(&answer->reply, "x-ms-request-id");
}

static enum verdict judge(const struct call *call, struct answer *answer, enum verdict suggested)
{
    (void)call;
    if (is_foreign_success(answer))
        return VERDICT_REFUSED;
    /* A refused HEAD has no body, so the code comes in a header too. */
    const char *code = http_reply_header(&answer->reply, "x-ms-error-code");
    if (code)
        text_copy(answer->refusal.code, sizeof answer->refusal.code, code);
    const struct meaning *meaning = meaning_of(meanings, answer);
    return meaning ? meaning->verdict : suggested;
}

static void explain(const struct wire *wire, const struct call *call, const struct answer *answer,
                    struct buffer *advice)
{
    (void)wire;
    const struct meaning *meaning = meaning_of(meanings, answer);
    if (meaning)
        buffer_append_text(advice, meaning->advice);
    else if (is_foreign_success(answer))
        buffer_append_text(advice, "the reply is not from Azure: check the endpoint");
    else if (answer->reply.status == 403)
        buffer_format(
            advice,
            "the credentials need the right to %s, which the role Storage Blob Data Contributor gives",
            call->right);
}

static bool found_nothing(const struct answer *answer)
{
    return answer->reply.status == 404 && answer_has_code(answer, "BlobNotFound");
}

const struct wire_type azure_wire_type = {
    .prepare = prepare, .judge = judge, .explain = explain, .found_nothing = found_nothing};
