/* That server lists its entries in no order, may list one name twice, and ignores filters that it
 * does not know. So all of its list is read, and is then filtered and sorted here. */
#include "cli/copy/foreign.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/tools.h"
#include "cli/terminal.h"
#include "engine/copy.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

/* The filters of a query, by name. */
static json_t *read_filters(const char *query)
{
    json_t *filters = json_object();
    char *copy = duplicate_text(query);
    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        const char *name = strsep(&value, "=");
        char *text = value ? curl_easy_unescape(NULL, value, 0, NULL) : NULL;
        if (text)
            json_object_set_new(filters, name, json_string_nocheck(text));
        curl_free(text);
    }
    free(copy);
    return filters;
}

static enum status check_filters(const json_t *filters, struct error *error)
{
    const char *repository = text_in(filters, "repository");
    if (*repository && !parse_count(repository, &(int64_t){0}))
        return fail(error, STATUS_INVALID,
                    "repository must be an id, since github-actions-cache-server keeps no names");
    if (*text_in(filters, "run"))
        return fail(error, STATUS_INVALID, "run is not kept by github-actions-cache-server");
    return STATUS_OK;
}

static bool is_unset_or(const json_t *filters, const char *name, const char *value)
{
    return !*text_in(filters, name) || strcmp(text_in(filters, name), value) == 0;
}

static int64_t time_in(const json_t *filters, const char *name, int64_t otherwise)
{
    int64_t time = 0;
    return parse_count(text_in(filters, name), &time) ? time : otherwise;
}

static bool is_chosen(const json_t *entry, const json_t *filters)
{
    const char *scope = text_in(filters, "scope");
    const char *tool = text_in(filters, "tool");
    const int64_t saved_at = number_in(entry, "updatedAt");
    return is_unset_or(filters, "key", text_in(entry, "key")) &&
           is_unset_or(filters, "version", text_in(entry, "version")) &&
           is_unset_or(filters, "repository", text_in(entry, "repoId")) &&
           text_after(text_in(entry, "key"), text_in(filters, "prefix")) &&
           text_matches(text_in(entry, "scope"), *scope ? scope : "*") &&
           (!*tool || strcasecmp(tool, tool_names[TOOL_ACTIONS]) == 0) &&
           saved_at > time_in(filters, "createdAfter", -1) &&
           saved_at < time_in(filters, "createdBefore", INT64_MAX) &&
           saved_at < time_in(filters, "usedBefore", INT64_MAX) &&
           number_in(entry, "accessedAt") < time_in(filters, "usedBefore", INT64_MAX);
}

static void keep_if_newest(json_t *by_name, json_t *entry)
{
    json_t *parts = json_pack("[s, s, s, s]", text_in(entry, "repoId"), text_in(entry, "scope"),
                              text_in(entry, "version"), text_in(entry, "key"));
    char *name = json_dumps(parts, JSON_COMPACT);
    if (number_in(entry, "updatedAt") >= number_in(json_object_get(by_name, name), "updatedAt"))
        json_object_set(by_name, name, entry);
    free(name);
    json_decref(parts);
}

static enum status read_pages(const struct copy_source *source, json_t *by_name,
                              struct error *error)
{
    json_t *items = json_array();
    enum status status = STATUS_OK;
    bool is_full = true;
    for (int page = 1; status == STATUS_OK && is_full; page++) {
        char parameter[32];
        text_format(parameter, sizeof parameter, "&page=%d", page);
        status = copy_source_list(source, COPY_MAX_ENTRIES, parameter, items, NULL, error);
        for (size_t index = 0; index < json_array_size(items); index++)
            keep_if_newest(by_name, json_array_get(items, index));
        is_full = json_array_size(items) == COPY_MAX_ENTRIES;
        json_array_clear(items);
    }
    json_decref(items);
    return status;
}

/* Its last download is on its Storage Location, and in later releases its size too. An entry that
 * has just lost that is found to be gone when it is fetched. */
static enum status describe(const struct copy_source *source, json_t *entry, struct error *error)
{
    struct buffer path = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&path, "/storage-locations/");
    buffer_append_url_escaped(&path, text_in(entry, "locationId"), "");
    json_t *location = NULL;
    enum status status = copy_source_get(source, path.data, &location, error);
    json_object_set(entry, "accessedAt", json_object_get(location, "lastDownloadedAt"));
    json_object_set(entry, "sizeBytes", json_object_get(location, "sizeBytes"));
    /* It does not say which branch is the default one. */
    json_object_set_new(entry, "onOtherRef",
                        json_boolean(text_after(text_in(entry, "scope"), "refs/pull/")));
    json_decref(location);
    buffer_free(&path);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

static int newest_first(const void *left, const void *right)
{
    int64_t one = number_in(*(json_t *const *)left, "updatedAt");
    int64_t other = number_in(*(json_t *const *)right, "updatedAt");
    return (one < other) - (one > other);
}

static enum status choose(struct copy_source *source, json_t *by_name, const json_t *filters,
                          struct error *error)
{
    json_t **chosen = (json_t **)reallocate(NULL, json_object_size(by_name), sizeof(json_t *));
    size_t count = 0;
    enum status status = STATUS_OK;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (by_name, name, entry) {
        if (status == STATUS_OK && json_object_get(filters, "usedBefore"))
            status = describe(source, entry, error);
        if (is_chosen(entry, filters))
            chosen[count++] = entry;
    }
    qsort((void *)chosen, count, sizeof(json_t *), newest_first);
    source->unread = json_array();
    for (size_t index = 0; index < count; index++)
        json_array_append(source->unread, chosen[index]);
    source->total = (int64_t)count;
    free((void *)chosen);
    return status;
}

enum status foreign_open(struct copy_source *source, struct error *error)
{
    json_t *filters = read_filters(source->filters);
    json_t *by_name = json_object();
    enum status status = check_filters(filters, error);
    if (status == STATUS_OK)
        status = read_pages(source, by_name, error);
    if (status == STATUS_OK)
        status = choose(source, by_name, filters, error);
    json_decref(by_name);
    json_decref(filters);
    return status;
}

enum status foreign_next(struct copy_source *source, json_t *entries, struct error *error)
{
    enum status status = STATUS_OK;
    for (size_t left = json_array_size(source->unread);
         status == STATUS_OK && left > 0 && json_array_size(entries) < COPY_MAX_ENTRIES; left--) {
        json_t *entry = json_array_get(source->unread, left - 1);
        status = describe(source, entry, error);
        json_array_append(entries, entry);
        json_array_remove(source->unread, left - 1);
    }
    return status;
}
