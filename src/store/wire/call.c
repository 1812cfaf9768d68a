/* The retry loop. Each attempt takes current credentials, has the service's client sign it, and is
 * sent. Its verdict then ends the call, renews the credentials once, or leads to a pause and
 * another attempt. Every call may be repeated (see bucket.h), so any doubt is worth another try. A
 * read asks only for the bytes that it still lacks, and any progress resets its count of failures.
 */
#include "store/wire/wire.h"

#include "base/crypto.h"
#include "base/limits.h"
#include "base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* Failures in a row, with no progress between them. The pauses add up to about five seconds. */
    MOST_FAILURES = 9,
    /* Someone is waiting, and a quick miss serves them better than a late hit. */
    MOST_FAILURES_WITH_DEADLINE = 5,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 2000,
    /* Counted from the first of those failures. It ends a call whose attempts all hang. */
    PATIENCE_MS = 30 * SECOND_MS,
    /* A stalled read resumes at little cost, and @actions/cache bears only 5 seconds of silence.
     * The next attempts wait longer, in case the bucket is merely slow. */
    FIRST_READ_STALL_SECONDS = 3,
    LATER_READ_STALL_SECONDS = 20,
    /* Leaves time to send a Part again while its finalize still waits. */
    FIRST_STALL_SECONDS = 10,
    LATER_STALL_SECONDS = 60,
    SLOW_CALL_STALL_SECONDS = 600,
    REPLY_MAX_BYTES = 8 * MIB,
};

/* What the callbacks of one attempt share. */
struct transfer {
    const struct call *call;
    const struct http_reply *reply;
    bool is_repeat;
    bool has_begun;
    const char *fault; /* why we ended the attempt ourselves; no retry would help */
};

void attempt_add_header(struct attempt *attempt, const char *name, const char *value)
{
    buffer_format(&attempt->headers, "%s: %s", name, value);
    buffer_append(&attempt->headers, "", 1);
}

void attempt_add_bearer(struct attempt *attempt, const char *name)
{
    char bearer[sizeof "Bearer " + sizeof attempt->credentials.token];
    if (*attempt->credentials.token) {
        text_format(bearer, sizeof bearer, "Bearer %s", attempt->credentials.token);
        attempt_add_header(attempt, name, bearer);
    }
}

bool answer_has_code(const struct answer *answer, const char *code)
{
    return strcmp(answer->refusal.code, code) == 0;
}

const struct meaning *meaning_of(const struct meaning *meanings, const struct answer *answer)
{
    for (const struct meaning *meaning = meanings; meaning->code; meaning++)
        if (answer_has_code(answer, meaning->code))
            return meaning;
    return NULL;
}

static int64_t give_piece(void *context, int64_t position, void *data, size_t capacity)
{
    struct transfer *transfer = context;
    const struct bucket_source *source = transfer->call->source;
    int64_t given = source->read(source->context, position, data, capacity);
    if (given <= 0)
        transfer->fault = "the bytes to send could not be read";
    return given;
}

static bool continues(const struct ranged_read *download, const struct http_reply *reply)
{
    const struct bucket_range *wanted = &download->range;
    struct served_range sent = {0};
    if (reply->status == 206) {
        if (!served_range_parse(http_reply_header(reply, "content-range"), &sent))
            return false;
    } else {
        const char *length = http_reply_header(reply, "content-length");
        if (!length || !parse_count(length, &sent.size))
            return false;
        sent.last = sent.size - 1;
    }
    return sent.size == wanted->object_size && sent.first == wanted->offset + download->received &&
           sent.last == wanted->offset + wanted->length - 1;
}

static bool take_piece(void *context, struct bytes piece)
{
    struct transfer *transfer = context;
    struct ranged_read *download = transfer->call->download;
    if (!transfer->has_begun && !continues(download, transfer->reply))
        transfer->fault = "the reply is not the range that was asked for";
    else if ((int64_t)piece.size > download->range.length - download->received)
        transfer->fault = "the reply is longer than the range that was asked for";
    else if (!download->sink.write(download->sink.context, piece))
        transfer->fault = "the reader has stopped";
    else
        download->received += (int64_t)piece.size;
    transfer->has_begun = true;
    return !transfer->fault;
}

static void count_empty_reply(const struct transfer *transfer)
{
    struct ranged_read *download = transfer->call->download;
    bool is_empty = !transfer->has_begun && transfer->reply->status / 100 == 2 &&
                    continues(download, transfer->reply);
    download->empty_replies = is_empty ? download->empty_replies + 1 : 0;
}

static int stall_seconds(const struct transfer *transfer)
{
    if (transfer->call->download)
        return transfer->is_repeat ? LATER_READ_STALL_SECONDS : FIRST_READ_STALL_SECONDS;
    if (transfer->call->is_slow)
        return SLOW_CALL_STALL_SECONDS;
    return transfer->is_repeat ? LATER_STALL_SECONDS : FIRST_STALL_SECONDS;
}

static enum status exchange_once(struct wire *wire, const struct attempt *attempt,
                                 struct transfer *transfer, struct http_reply *reply,
                                 struct error *error)
{
    const struct call *call = &attempt->call;
    const char *lines[2 * PAIRS_MAX] = {0};
    for (size_t offset = 0, count = 0; offset < attempt->headers.size; count++) {
        lines[count] = attempt->headers.data + offset;
        offset += strlen(lines[count]) + 1;
    }
    struct buffer url = buffer_with_limit(SIZE_MAX);
    buffer_append_url(&url, &wire->endpoint, buffer_text(&attempt->path), call->query);
    if (attempt->signed_query)
        buffer_format(&url, "%c%s", call->query[0].name ? '&' : '?', attempt->signed_query);

    struct http_exchange exchange = {
        .method = call->method,
        .url = buffer_text(&url),
        .headers = lines,
        .timeout_ms = call->deadline_ms ? MAX(call->deadline_ms - monotonic_ms(), 1) : 0,
        .stall_seconds = stall_seconds(transfer),
        .body = call->body,
        .read_body = call->source ? give_piece : NULL,
        .body_size = call->source ? call->source->size : 0,
        .write_body = call->download ? take_piece : NULL,
        .context = transfer,
        .reply_limit_bytes = REPLY_MAX_BYTES,
    };
    enum status status = http_client_send(wire->http, &exchange, reply, error);
    buffer_free(&url);
    return status;
}

static enum status send_attempt(struct wire *wire, struct attempt *attempt,
                                struct transfer *transfer, struct http_reply *reply,
                                struct error *error)
{
    struct call *call = &attempt->call;
    char range[64];
    if (call->download) {
        const struct bucket_range *wanted = &call->download->range;
        text_format(range, sizeof range, "bytes=%" PRId64 "-%" PRId64,
                    wanted->offset + call->download->received, wanted->offset + wanted->length - 1);
        pairs_add(call->headers, "range", range);
    }
    attempt->path = buffer_with_limit(SIZE_MAX);
    attempt->headers = buffer_with_limit(SIZE_MAX);
    attempt->signed_query = NULL;
    for (const struct pair *header = call->headers; header->name; header++)
        if (header->value)
            attempt_add_header(attempt, header->name, header->value);
    wire->type->prepare(wire, attempt);
    enum status status = exchange_once(wire, attempt, transfer, reply, error);
    buffer_free(&attempt->path);
    buffer_free(&attempt->headers);
    return status;
}

static enum verdict suggested_by(long status)
{
    if (status / 100 == 2)
        return VERDICT_DONE;
    if (status == 401)
        return VERDICT_RENEW_CREDENTIALS;
    if (status == 408 || status == 429 || (status >= 500 && status != 501))
        return VERDICT_TRY_AGAIN;
    return VERDICT_REFUSED;
}

/* The advice comes before the service's own words, which may be long enough to be cut. */
static void describe_refusal(const struct wire *wire, const struct call *call,
                             const struct answer *answer, struct error *error)
{
    const struct bucket_refusal *refusal = &answer->refusal;
    struct buffer advice = buffer_with_limit(ERROR_MESSAGE_BYTES);
    wire->type->explain(wire, call, answer, &advice);
    error_describe(error, "%s%sstatus %ld%s%s%s%s", buffer_text(&advice), advice.size ? "; " : "",
                   answer->reply.status, *refusal->code ? " " : "", refusal->code,
                   *refusal->message ? ": " : "", refusal->message);
    buffer_free(&advice);
}

/* Describes any verdict but VERDICT_DONE in `error`. */
static enum verdict try_once(struct wire *wire, const struct call *call, struct answer *answer,
                             struct error *error)
{
    struct attempt attempt;
    attempt.call = *call;
    enum status status = credential_cache_get(wire->credentials, &attempt.credentials, error);
    if (status != STATUS_OK)
        return status == STATUS_UNAVAILABLE ? VERDICT_TRY_AGAIN : VERDICT_REFUSED;

    struct transfer transfer = {
        .call = call, .reply = &answer->reply, .is_repeat = answer->was_repeated};
    status = send_attempt(wire, &attempt, &transfer, &answer->reply, error);
    if (call->download)
        count_empty_reply(&transfer);
    if (transfer.fault)
        return fail(error, VERDICT_REFUSED, "%s", transfer.fault);
    if (call->download && call->download->received == call->download->range.length)
        return VERDICT_DONE;
    /* A service that refuses a body may hang up while it is being sent. Its status still counts. */
    if (status != STATUS_OK && answer->reply.status < 300)
        return VERDICT_TRY_AGAIN;

    enum verdict verdict = suggested_by(answer->reply.status);
    if (verdict == VERDICT_DONE && call->download)
        return fail(error, VERDICT_TRY_AGAIN, "the reply ended early");
    if (verdict != VERDICT_DONE)
        refusal_read(buffer_bytes(&answer->reply.body), &answer->refusal);
    verdict = wire->type->judge(call, answer, verdict);
    if (verdict == VERDICT_RENEW_CREDENTIALS)
        credential_cache_reject(wire->credentials, &attempt.credentials);
    if (verdict != VERDICT_DONE)
        describe_refusal(wire, call, answer, error);
    return verdict;
}

struct failures {
    int count;
    int64_t first_ms;
};

/* Counts a failure and sleeps. Returns false at once if the call has no tries or time left. */
static bool pause_after_failure(const struct call *call, struct failures *failures)
{
    int64_t now_ms = monotonic_ms();
    if (failures->count++ == 0)
        failures->first_ms = now_ms;
    int64_t longest_ms = MIN(FIRST_PAUSE_MS << (failures->count - 1), LONGEST_PAUSE_MS);
    int64_t pause_ms = longest_ms - (int64_t)random_below((uint64_t)longest_ms / 2);
    int64_t end_ms = call->deadline_ms ? call->deadline_ms : failures->first_ms + PATIENCE_MS;
    if (failures->count >= (call->deadline_ms ? MOST_FAILURES_WITH_DEADLINE : MOST_FAILURES) ||
        now_ms + pause_ms >= end_ms)
        return false;
    sleep_ms(pause_ms);
    return true;
}

static bool keep_trying(struct wire *wire, const struct call *call, struct answer *answer,
                        struct error *error)
{
    struct failures failures = {0};
    bool has_renewed = false;
    for (;;) {
        int64_t received = call->download ? call->download->received : 0;
        enum verdict verdict = try_once(wire, call, answer, error);
        if (verdict == VERDICT_DONE || verdict == VERDICT_REFUSED)
            return verdict == VERDICT_DONE;
        if (verdict == VERDICT_RENEW_CREDENTIALS) {
            if (has_renewed)
                return false;
            has_renewed = true;
        } else if (call->download && call->download->received > received) {
            failures.count = 0;
            has_renewed = false;
        } else if (!pause_after_failure(call, &failures)) {
            return false;
        }
        log_event(wire->log, LOG_DEBUG, "repeating a call to the bucket",
                  LOG_TEXT("method", call->method), LOG_TEXT("object", call->name),
                  LOG_TEXT("error", error->message));
        http_reply_free(&answer->reply);
        *answer = (struct answer){.was_repeated = true};
    }
}

enum status wire_call(struct wire *wire, const struct call *call, struct answer *answer,
                      struct error *error)
{
    struct answer own = {0};
    struct call summed = *call;
    bool is_done =
        (!call->source || md5_of_source(call->source, &summed.md5, error) == STATUS_OK) &&
        keep_trying(wire, &summed, &own, error);
    if (answer)
        *answer = own;
    else
        http_reply_free(&own.reply);
    if (is_done)
        return STATUS_OK;
    return fail(error, STATUS_UNAVAILABLE, "%s: %s %s%s%s: %s", wire->bucket.type->name,
                call->method, wire->bucket_name, call->name ? "/" : "",
                call->name ? call->name : "", error->message);
}
