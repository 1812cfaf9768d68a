/* Reads what buckets and the services that hand out their credentials send back. All of it is
 * untrusted: a reply that cannot be read is a failure, never an empty result. */
#pragma once

#include "store/bucket.h"

#include <jansson.h>

enum {
    PAGE_TOKEN_BYTES = 2048,
    UPLOAD_ID_BYTES = 1024,
};

/* Why a service said no. A member that the reply does not give is empty. */
struct bucket_refusal {
    char code[64];
    char message[256];
    char region[64];
};

/* Takes Amazon's and Azure's XML, and Google's and OAuth's JSON. */
void refusal_read(struct bytes body, struct bucket_refusal *refusal);

struct xml_field {
    const char *path; /* below the root element */
    char *text;
    size_t capacity;
};

#define XML_FIELD(path, array)     \
    {                              \
        path, array, sizeof(array) \
    }

/* Fails unless the document is whole, has this root and has every field, not empty. */
MUST_CHECK enum status xml_read_fields(struct bytes document, const char *root,
                                       const struct xml_field *fields, size_t count,
                                       struct error *error);

/* Services write some numbers as strings. `value` may be NULL. */
MUST_CHECK bool reply_read_count(const json_t *value, int64_t *count);

struct served_range {
    int64_t first;
    int64_t last;
    int64_t size;
};

/* Reads the Content-Range of a reply, which must state the size. `header` may be NULL. */
MUST_CHECK bool served_range_parse(const char *header, struct served_range *range);

/* Where a listing goes on. Zeroed, it is the start. */
struct page {
    char token[PAGE_TOKEN_BYTES];
    char upload_id[UPLOAD_ID_BYTES]; /* only in a listing of unfinished uploads */
    bool is_last;                    /* also if the visitor has ended the listing */
};

/* Moves on to `next`. Fails if that would never end. */
MUST_CHECK enum status page_turn(struct page *page, const struct page *next, struct error *error);

/* Visits the objects of one reply, and turns the page. */
typedef enum status page_reader(struct bytes body, bucket_visitor *visit, void *context,
                                struct page *page, struct error *error);
