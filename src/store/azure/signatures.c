/* Azure's signatures: Shared Key for a request, and a shared access signature (SAS) for a URL. Each
 * is an HMAC of fields in a fixed order, one to a line, where a field that is not used is empty.
 *
 * With Entra we have no account key, so Azure lends us a user delegation key to sign URLs with. */
#include "store/azure/azure.h"

#include "base/crypto.h"
#include "base/text.h"
#include "store/azure/documents.h"

#define SOURCE_URL_LIFETIME_MS HOUR_MS
#define DELEGATION_KEY_LIFETIME_MS DAY_MS
#define DELEGATION_TIMEOUT_MS (2 * SECOND_MS)
#define CLOCK_SKEW_MS (15 * MINUTE_MS)
/* So that lookups do not each wait for a refusal. */
#define SIGNING_PAUSE_MS MINUTE_MS

static struct bytes key_of(const struct azure_account *account)
{
    return (struct bytes){account->key, account->key_size};
}

struct signature {
    char base64[2 * sizeof(struct digest)];
};

static struct signature sign(struct bytes key, const struct buffer *text)
{
    struct signature signature;
    struct digest digest = hmac_sha256(key, buffer_bytes(text));
    struct buffer encoded = buffer_over(signature.base64, sizeof signature.base64);
    buffer_append_base64(&encoded, BYTES_OF(digest), BASE64_STANDARD);
    return signature;
}

static const char *header_of(const struct call *call, const char *name)
{
    for (const struct pair *header = call->headers; header->name; header++)
        if (header->value && strcmp(header->name, name) == 0)
            return header->value;
    return "";
}

void azure_sign_attempt(const struct azure_account *account, struct attempt *attempt)
{
    const struct call *call = &attempt->call;
    int64_t size = call->source ? call->source->size : (int64_t)call->body.size;
    struct buffer text = buffer_with_limit(SIZE_MAX);
    /* We send no Content-Encoding, Content-Language, Date or condition. */
    buffer_format(&text, "%s\n\n\n", call->method);
    if (size > 0)
        buffer_append_number(&text, size);
    buffer_format(&text, "\n%s\n%s\n\n\n\n\n\n%s\n", header_of(call, "content-md5"),
                  header_of(call, "content-type"), header_of(call, "range"));

    struct pair sorted[PAIRS_MAX];
    for (size_t index = 0, count = pairs_sort(call->headers, sorted); index < count; index++)
        if (text_after(sorted[index].name, "x-ms-"))
            buffer_format(&text, "%s:%s\n", sorted[index].name, sorted[index].value);
    buffer_format(&text, "/%s%s", account->name, buffer_text(&attempt->path));
    for (size_t index = 0, count = pairs_sort(call->query, sorted); index < count; index++)
        buffer_format(&text, "\n%s:%s", sorted[index].name, sorted[index].value);

    char authorization[sizeof "SharedKey :" + sizeof account->name + sizeof(struct signature)];
    text_format(authorization, sizeof authorization, "SharedKey %s:%s", account->name,
                sign(key_of(account), &text).base64);
    attempt_add_header(attempt, "authorization", authorization);
    buffer_free(&text);
}

struct time_text {
    char text[TIME_TEXT_BYTES];
};

/* Azure takes whole seconds. */
static struct time_text format_time(int64_t milliseconds)
{
    struct time_text time;
    time_format(milliseconds, time.text);
    memcpy(strchr(time.text, '.'), "Z", sizeof "Z");
    return time;
}

/* The right to read one blob for a time. */
struct grant {
    const char *name;
    int64_t expires_ms;
    struct bytes key;
    char *delegation; /* the token of a delegation key, which is cut up; NULL with the account's */
};

static void append_sas(const struct azure *azure, struct grant grant, struct buffer *url)
{
    static const char *const delegation_names[] = {"skoid", "sktid", "skt", "ske", "sks", "skv"};
    struct time_text expiry = format_time(grant.expires_ms);
    struct pair query[PAIRS_MAX] = {
        {"sp", "r"}, {"se", expiry.text}, {"sv", AZURE_VERSION}, {"sr", "b"}};
    struct buffer text = buffer_with_limit(SIZE_MAX);
    buffer_format(&text, "r\n\n%s\n/blob/%s/%s/%s\n", expiry.text, azure->account.name,
                  azure->wire.bucket_name, grant.name);
    if (grant.delegation) {
        /* The key's fields, and then saoid, suoid and scid. */
        buffer_format(&text, "%s\n\n\n", grant.delegation);
        for (size_t index = 0; index < COUNT_OF(delegation_names); index++)
            pairs_add(query, delegation_names[index], strsep(&grant.delegation, "\n"));
    } else {
        buffer_append_text(&text, "\n"); /* si */
    }
    /* sip, spr, sv, sr, a snapshot's time, ses, and five headers for the reply. */
    buffer_append_text(&text, "\n\n" AZURE_VERSION "\nb\n\n\n\n\n\n\n");

    struct signature signature = sign(grant.key, &text);
    pairs_add(query, "sig", signature.base64);
    buffer_append_text(url, "?");
    buffer_append_query(url, query);
    buffer_free(&text);
}

static void append_blob_url(const struct wire *wire, const struct endpoint *endpoint,
                            const char *name, struct buffer *url)
{
    buffer_format(url, "%s://%s", endpoint->scheme, endpoint->host);
    azure_append_path(wire, endpoint, name, url);
}

void azure_append_source_url(struct azure *azure, const char *name, struct buffer *url)
{
    const struct azure_account *account = &azure->account;
    int64_t expires_ms = clock_now(&azure->wire.clock) + SOURCE_URL_LIFETIME_MS;
    append_blob_url(&azure->wire, &azure->wire.endpoint, name, url);
    if (account->key_size)
        append_sas(azure, (struct grant){name, expires_ms, key_of(account), NULL}, url);
    else if (*account->sas)
        buffer_format(url, "?%s", account->sas);
}

enum status azure_fetch_delegation_key(void *context, struct credentials *key, struct error *error)
{
    struct wire *wire = context;
    int64_t now_ms = clock_now(&wire->clock);
    char body[256];
    text_format(body, sizeof body, "<KeyInfo><Start>%s</Start><Expiry>%s</Expiry></KeyInfo>",
                format_time(now_ms - CLOCK_SKEW_MS).text,
                format_time(now_ms + DELEGATION_KEY_LIFETIME_MS).text);
    struct call call = {.method = "POST",
                        .route = AZURE_ACCOUNT,
                        .right = "get a user delegation key on the account",
                        .query = {{"restype", "service"}, {"comp", "userdelegationkey"}},
                        .headers = {{"content-type", "application/xml"}},
                        .body = bytes_of_text(body),
                        .deadline_ms = monotonic_ms() + DELEGATION_TIMEOUT_MS};
    struct answer answer;
    enum status status = wire_call(wire, &call, &answer, error);
    if (status == STATUS_OK)
        status = azure_read_delegation_key(buffer_bytes(&answer.reply.body), key, error);
    http_reply_free(&answer.reply);
    return status;
}

static enum status get_delegation_key(struct azure *azure, struct credentials *key,
                                      struct error *error)
{
    if (monotonic_ms() < azure->signing_paused_until_ms)
        return fail(error, STATUS_CONFLICT, "Azure gave no delegation key a moment ago");
    if (credential_cache_get(azure->delegation_key, key, error) == STATUS_OK)
        return STATUS_OK;
    azure->signing_paused_until_ms = monotonic_ms() + SIGNING_PAUSE_MS;
    log_event(azure->wire.log, LOG_WARNING, "cannot sign URLs, so downloads pass through us",
              LOG_TEXT("error", error->message));
    return STATUS_CONFLICT;
}

static enum status append_delegated_sas(struct azure *azure, const char *name, int64_t *lifetime_ms,
                                        struct buffer *url, struct error *error)
{
    struct credentials key;
    int64_t now_ms = clock_now(&azure->wire.clock);
    enum status status = get_delegation_key(azure, &key, error);
    if (status == STATUS_OK)
        status = credentials_limit_lifetime(&key, now_ms, lifetime_ms, error);
    if (status != STATUS_OK)
        return status;
    char space[sizeof key.secret];
    struct buffer value = buffer_over(space, sizeof space);
    if (!base64_decode(bytes_of_text(key.secret), BASE64_STANDARD, &value))
        return fail(error, STATUS_CONFLICT, "the delegation key is not base64");
    append_sas(azure, (struct grant){name, now_ms + *lifetime_ms, buffer_bytes(&value), key.token},
               url);
    return STATUS_OK;
}

enum status azure_sign_url(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                           struct buffer *url, struct error *error)
{
    struct azure *azure = azure_of(bucket);
    /* The operator's SAS can write, so it is never handed out. */
    if (*azure->account.sas)
        return fail(error, STATUS_CONFLICT, "a SAS cannot sign URLs");
    append_blob_url(&azure->wire, &azure->wire.download_endpoint, name, url);
    if (!azure->account.key_size)
        return append_delegated_sas(azure, name, lifetime_ms, url, error);
    int64_t expires_ms = clock_now(&azure->wire.clock) + *lifetime_ms;
    append_sas(azure, (struct grant){name, expires_ms, key_of(&azure->account), NULL}, url);
    return STATUS_OK;
}
