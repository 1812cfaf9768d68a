#include "api/actions/blob_features.h"

#include <strings.h>

enum refused_on {
    ON_READ = 1,
    ON_WRITE = 2,
    ON_BOTH = ON_READ | ON_WRITE,
};

struct feature {
    const char *prefix; /* of the name */
    enum refused_on refused_on;
    const char *harmless_value; /* or NULL */
};

/* The rest are implemented, or are hints such as the content type and the access tier. */
static const struct feature headers[] = {
    {"Content-Range", ON_WRITE, NULL},
    {"If-Match", ON_WRITE, NULL},
    {"If-Modified-Since", ON_BOTH, NULL},
    /* A star asks that there be no blob yet, and until the finalize there is none to read. */
    {"If-None-Match", ON_WRITE, "*"},
    {"If-Unmodified-Since", ON_BOTH, NULL},
    {"Range", ON_WRITE, NULL},
    {"x-ms-blob-condition-", ON_WRITE, NULL},
    {"x-ms-blob-content-encoding", ON_WRITE, NULL},
    {"x-ms-blob-if-", ON_BOTH, NULL},
    {"x-ms-encryption-", ON_BOTH, NULL},
    {"x-ms-expiry-", ON_WRITE, NULL},
    {"x-ms-if-", ON_BOTH, NULL},
    {"x-ms-immutability-", ON_WRITE, NULL},
    {"x-ms-lease-", ON_BOTH, NULL},
    {"x-ms-legal-hold", ON_WRITE, "false"},
    {"x-ms-meta-", ON_WRITE, NULL},
    {"x-ms-page-write", ON_WRITE, NULL},
    {"x-ms-range-get-content-", ON_READ, "false"},
    {"x-ms-range", ON_WRITE, NULL},
    {"x-ms-source-encryption-", ON_WRITE, NULL},
    {"x-ms-source-if-", ON_WRITE, NULL},
    {"x-ms-structured-", ON_BOTH, NULL},
    {"x-ms-tags", ON_WRITE, NULL},
};

static const struct feature parameters[] = {
    {"comp", ON_READ, NULL},
    {"restype", ON_BOTH, NULL},
    {"snapshot", ON_BOTH, NULL},
    {"versionid", ON_BOTH, NULL},
};

struct search {
    const struct feature *features;
    size_t count;
    enum refused_on access;
    const char *name; /* of one that was found, or NULL */
    const char *value;
};

static void look_for_feature(void *context, const char *name, const char *value)
{
    struct search *search = context;
    for (size_t index = 0; index < search->count; index++) {
        const struct feature *feature = &search->features[index];
        bool is_harmless =
            !*value || (feature->harmless_value && strcasecmp(value, feature->harmless_value) == 0);
        if ((feature->refused_on & search->access) && !is_harmless &&
            strncasecmp(name, feature->prefix, strlen(feature->prefix)) == 0) {
            search->name = name;
            search->value = value;
        }
    }
}

enum status blob_features_check(const struct request *request, struct error *error)
{
    enum refused_on access = strcmp(request->method, "PUT") == 0 ? ON_WRITE : ON_READ;

    /* A header's value may be a key, so only its name is shown. */
    struct search search = {.features = headers, .count = COUNT_OF(headers), .access = access};
    request_each_header(request, look_for_feature, &search);
    if (search.name)
        return fail(error, STATUS_INVALID, "the header %s is not implemented for %s", search.name,
                    request->method);

    search =
        (struct search){.features = parameters, .count = COUNT_OF(parameters), .access = access};
    request_each_query(request, look_for_feature, &search);
    if (search.name)
        return fail(error, STATUS_INVALID, "%s=%s is not implemented for %s", search.name,
                    search.value, request->method);
    return STATUS_OK;
}
