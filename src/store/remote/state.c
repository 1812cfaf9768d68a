#include "store/remote/state.h"

#include "base/text.h"

struct remote_name remote_name(const struct remote *remote, const char *name)
{
    struct remote_name whole;
    text_format(whole.text, sizeof whole.text, "%s%s", remote->prefix, name);
    return whole;
}

struct remote_name remote_object_name(const struct remote *remote, const struct object_key *key)
{
    return remote_name(remote, name_object(key->location, key->object.name).text);
}

bool remote_parse_object(const struct remote *remote, const struct bucket_object *listed,
                         struct object_key *key)
{
    const char *name = text_after(listed->name, remote->prefix);
    key->object.size = listed->size;
    return name && parse_object_name(name, &key->location, &key->object.name);
}

enum status remote_list_location(const struct remote *remote, struct location_id location,
                                 bucket_visitor *visit, void *context, struct error *error)
{
    char folder[BUCKET_NAME_BYTES];
    text_format(folder, sizeof folder, "%s%s/", remote->prefix, name_location(location).text);
    return remote->bucket->type->list(remote->bucket, folder, visit, context, error);
}
