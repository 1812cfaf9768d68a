/* The one way in which a request reaches a bucket: authorized afresh for each attempt, repeated
 * with jittered back-off, and, if it is a read, resumed where it broke. */
#pragma once

#include "store/bucket.h"
#include "store/thread_pool.h"
#include "store/wire/checksum.h"
#include "store/wire/credentials.h"
#include "store/wire/endpoint.h"
#include "store/wire/replies.h"

/* A read in progress. */
struct ranged_read {
    struct bucket_range range;
    struct bucket_sink sink;
    int64_t received;
    int empty_replies; /* in a row: they named the right range, and brought none of it */
};

struct call {
    const char *method;
    const char *name;  /* of the object, or NULL for the bucket itself */
    int route;         /* which of the service's paths, in the client's own terms */
    const char *right; /* what a 403 is probably about */
    struct pair query[PAIRS_MAX];
    struct pair headers[PAIRS_MAX]; /* names in lower case */

    struct bytes body;
    const struct bucket_source *source; /* in place of `body` */
    struct md5_text md5;                /* of the source; wire_call fills it in */
    struct ranged_read *download;       /* takes the reply's body */
    const char *result;                 /* the root element of an XML reply that means success */

    int64_t deadline_ms; /* by monotonic_ms, retries included; 0 is none */
    bool is_slow;        /* the service may work for minutes before it replies */
};

struct answer {
    struct http_reply reply; /* of the last attempt; its status is 0 if none came */
    struct bucket_refusal refusal;
    bool was_repeated; /* so an earlier attempt may have taken effect */
};

enum verdict {
    VERDICT_DONE,
    VERDICT_REFUSED,
    VERDICT_TRY_AGAIN,
    VERDICT_RENEW_CREDENTIALS,
};

/* A code that says more than the status that it comes with. A list ends at a NULL code. */
struct meaning {
    const char *code;
    enum verdict verdict;
    const char *advice; /* may be NULL */
};

bool answer_has_code(const struct answer *answer, const char *code);
/* NULL if the list lacks the answer's code. */
const struct meaning *meaning_of(const struct meaning *meanings, const struct answer *answer);

/* One attempt, as it is about to be sent. */
struct attempt {
    struct call call;
    struct credentials credentials;
    struct buffer path;
    struct buffer headers;    /* "name: value", each ended by a NUL */
    const char *signed_query; /* already escaped, to follow the call's own; may be NULL */
};

void attempt_add_header(struct attempt *attempt, const char *name, const char *value);
/* Adds the credentials' token, if they have one. */
void attempt_add_bearer(struct attempt *attempt, const char *name);

struct wire;

struct wire_type {
    /* Writes the path, and adds the headers that authorize the attempt and carry a source's MD5. */
    void (*prepare)(const struct wire *wire, struct attempt *attempt);
    /* Has the last word on a whole reply, given the verdict that its status alone suggests. */
    enum verdict (*judge)(const struct call *call, struct answer *answer, enum verdict suggested);
    /* Appends what an operator could do about a refusal, if anything. */
    void (*explain)(const struct wire *wire, const struct call *call, const struct answer *answer,
                    struct buffer *advice);
    /* Whether a refused DELETE found no such object. */
    bool (*found_nothing)(const struct answer *answer);
};

/* Each client's own structure starts with this, so a bucket can be cast to it. */
struct wire {
    struct bucket bucket;
    const struct wire_type *type;
    const char *bucket_name;
    struct endpoint endpoint;
    struct endpoint download_endpoint; /* for signed URLs */
    struct log *log;
    /* The system's, even in tests: the service compares it with its own. */
    struct clock clock;
    struct http_client *http;
    /* Apart, so that a refresh never waits behind transfers. */
    struct http_client *credential_http;
    struct credential_cache *credentials;
    struct thread_pool *deleters;
    atomic_bool lacks_copy; /* set by wire_note_failed_copy */
};

/* `fetch` is handed the wire. Fails only if `bucket_name` cannot be one; close it even then. */
MUST_CHECK enum status wire_open(struct wire *wire, const struct runtime *runtime,
                                 const char *bucket_name, credential_fetcher *fetch,
                                 struct error *error);
void wire_close(struct wire *wire);

/* Every failure is STATUS_UNAVAILABLE, and the answer tells more. The caller frees its reply in
 * every case, unless it passes NULL. */
MUST_CHECK enum status wire_call(struct wire *wire, const struct call *call, struct answer *answer,
                                 struct error *error);

/* For bucket_type.advise: one call that start-up can wait for, and whose failure does not matter.
 * The caller frees the reply, which after a failure has no body. */
struct http_reply wire_ask_briefly(struct wire *wire, struct call call);

/* As bucket_type.get, through a call that fetches the object. */
MUST_CHECK enum status wire_download(struct wire *wire, struct call call, struct bucket_range range,
                                     struct bucket_sink sink, struct error *error);
/* As bucket_type.list, through a call that takes a page's token in `token_parameter`. */
MUST_CHECK enum status wire_list(struct wire *wire, struct call call, const char *token_parameter,
                                 page_reader *read_page, bucket_visitor *visit, void *context,
                                 struct error *error);
/* As bucket_check, with a generous timeout. */
MUST_CHECK enum status wire_check(struct wire *wire, const char *name, int64_t size,
                                  struct error *error);
/* As bucket_type.remove, with a DELETE for each name, side by side. `removed_any` may be NULL. */
MUST_CHECK enum status wire_remove_each(struct wire *wire, const char *right,
                                        const char *const *names, size_t count, bool *removed_any,
                                        struct error *error);
/* Sets `lacks_copy` if a copy that failed with this status will not work next time either. Sending
 * the bytes ourselves always works. */
void wire_note_failed_copy(struct wire *wire, long status);
