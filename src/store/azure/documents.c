#include "store/azure/documents.h"

#include "base/text.h"
#include "store/wire/xml_listing.h"

#include <curl/curl.h>

static bool parse_http_date(const char *text, int64_t *milliseconds)
{
    time_t seconds = curl_getdate(text, NULL);
    return seconds >= 0 && !__builtin_mul_overflow(seconds, SECOND_MS, milliseconds);
}

enum status azure_read_blobs(struct bytes body, bucket_visitor *visit, void *context,
                             struct page *page, struct error *error)
{
    static const struct listing_layout layout = {.root = "EnumerationResults",
                                                 .item = "Blobs/Blob",
                                                 .name = "Name",
                                                 .time = "Properties/Last-Modified",
                                                 .detail = "Properties/Content-Length",
                                                 .token = "NextMarker",
                                                 .ends_without_token = true,
                                                 .parse_time = parse_http_date};
    return xml_read_objects(&layout, body, visit, context, page, error);
}

enum status azure_read_delegation_key(struct bytes body, struct credentials *key,
                                      struct error *error)
{
    struct {
        char user[64], tenant[64], start[64], expiry[64], service[64], version[64];
    } about;
    const struct xml_field fields[] = {
        XML_FIELD("SignedOid", about.user),        XML_FIELD("SignedTid", about.tenant),
        XML_FIELD("SignedStart", about.start),     XML_FIELD("SignedExpiry", about.expiry),
        XML_FIELD("SignedService", about.service), XML_FIELD("SignedVersion", about.version),
        XML_FIELD("Value", key->secret),
    };
    if (xml_read_fields(body, "UserDelegationKey", fields, COUNT_OF(fields), error) != STATUS_OK)
        return STATUS_INVALID;
    if (!time_parse(about.expiry, &key->expires_ms))
        return fail(error, STATUS_INVALID, "the delegation key's SignedExpiry is no time");
    text_format(key->token, sizeof key->token, "%s\n%s\n%s\n%s\n%s\n%s\n", about.user, about.tenant,
                about.start, about.expiry, about.service, about.version);
    return STATUS_OK;
}
