#include "support/memory_bucket.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

struct memory_object {
    char *name;
    struct buffer contents;
    UT_hash_handle hh;
};

struct bucket_upload {
    struct memory_bucket *bucket;
    char *name;
    int64_t size;
    size_t count;
    struct buffer pieces[];
};

static enum status pass_gate(struct memory_bucket *bucket, enum bucket_call call,
                             struct error *error)
{
    struct gate *gate = &bucket->gates[call];
    gate->arrivals++;
    while (gate->is_held)
        sleep_ms(1);
    return gate->is_failing ? fail(error, STATUS_UNAVAILABLE, "the bucket says no") : STATUS_OK;
}

static struct memory_object *find(const struct memory_bucket *bucket, const char *name)
{
    struct memory_object *object = NULL;
    HASH_FIND_STR(bucket->objects, name, object);
    return object;
}

static void erase(struct memory_bucket *bucket, struct memory_object *object)
{
    if (!object)
        return;
    HASH_DELETE(hh, bucket->objects, object);
    buffer_free(&object->contents);
    free(object->name);
    free(object);
}

static int compare_names(const struct memory_object *one, const struct memory_object *other)
{
    return strcmp(one->name, other->name);
}

void memory_bucket_plant(struct memory_bucket *bucket, const char *name, struct bytes contents)
{
    struct memory_object *object = allocate(sizeof *object);
    object->name = duplicate_text(name);
    object->contents = buffer_with_limit(SIZE_MAX);
    buffer_append(&object->contents, contents.data, contents.size);
    pthread_mutex_lock(&bucket->lock);
    erase(bucket, find(bucket, name));
    HASH_ADD_KEYPTR_INORDER(hh, bucket->objects, object->name, strlen(name), object, compare_names);
    pthread_mutex_unlock(&bucket->lock);
}

void memory_bucket_lose(struct memory_bucket *bucket, const char *name)
{
    pthread_mutex_lock(&bucket->lock);
    erase(bucket, find(bucket, name));
    pthread_mutex_unlock(&bucket->lock);
}

static struct buffer drain(struct bucket_source source)
{
    struct buffer contents = buffer_with_limit(SIZE_MAX);
    char piece[64 * KIB];
    while ((int64_t)contents.size < source.size) {
        int64_t size = source.read(source.context, (int64_t)contents.size, piece, sizeof piece);
        REQUIRE(size > 0);
        buffer_append(&contents, piece, (size_t)size);
    }
    REQUIRE((int64_t)contents.size == source.size);
    return contents;
}

static enum status put(struct bucket *base, const char *name, struct bucket_source source,
                       struct error *error)
{
    struct memory_bucket *bucket = (struct memory_bucket *)base;
    enum status status = pass_gate(bucket, CALL_PUT, error);
    if (status != STATUS_OK)
        return status;
    struct buffer contents = drain(source);
    memory_bucket_plant(bucket, name, buffer_bytes(&contents));
    buffer_free(&contents);
    return STATUS_OK;
}

static enum status copy_range(struct memory_bucket *bucket, struct bucket_range range,
                              struct buffer *copy, struct error *error)
{
    *copy = buffer_with_limit(SIZE_MAX);
    pthread_mutex_lock(&bucket->lock);
    const struct memory_object *object = find(bucket, range.name);
    bool is_there = object && (int64_t)object->contents.size == range.object_size;
    if (is_there)
        buffer_append(copy, object->contents.data + range.offset, (size_t)range.length);
    pthread_mutex_unlock(&bucket->lock);
    return is_there ? STATUS_OK : fail(error, STATUS_ABSENT, "%s is missing", range.name);
}

static enum status give(struct memory_bucket *bucket, struct bucket_sink sink, const char *data,
                        int64_t size, struct error *error)
{
    bucket->bytes_read += size;
    if (size == 0 || sink.write(sink.context, (struct bytes){data, (size_t)size}))
        return STATUS_OK;
    return fail(error, STATUS_UNAVAILABLE, "the sink refused");
}

static enum status get(struct bucket *base, struct bucket_range range, struct bucket_sink sink,
                       struct error *error)
{
    struct memory_bucket *bucket = (struct memory_bucket *)base;
    struct buffer copy = {0};
    int64_t first = MIN(FIRST_BYTES, range.length);
    enum status status = pass_gate(bucket, CALL_GET, error);
    if (status == STATUS_OK)
        status = copy_range(bucket, range, &copy, error);
    if (status == STATUS_OK)
        status = give(bucket, sink, copy.data, first, error);
    if (status == STATUS_OK)
        status = pass_gate(bucket, CALL_GET_REST, error);
    if (status == STATUS_OK)
        status = give(bucket, sink, copy.data + first, range.length - first, error);
    buffer_free(&copy);
    return status;
}

/* It looks before it waits at the gate, as an answer that is slow to travel would. */
static enum status look_up(struct bucket *base, const char *name, int64_t timeout_ms, int64_t *size,
                           struct error *error)
{
    (void)timeout_ms;
    struct memory_bucket *bucket = (struct memory_bucket *)base;
    pthread_mutex_lock(&bucket->lock);
    const struct memory_object *object = find(bucket, name);
    *size = object ? (int64_t)object->contents.size : -1;
    pthread_mutex_unlock(&bucket->lock);
    enum status status = pass_gate(bucket, CALL_STAT, error);
    if (status == STATUS_OK && *size < 0)
        return fail(error, STATUS_ABSENT, "%s is missing", name);
    return status;
}

/* Steps `name` on to the next object, holding no lock in between. */
static bool find_next(struct memory_bucket *bucket, const char *prefix, char *name, int64_t *size)
{
    pthread_mutex_lock(&bucket->lock);
    const struct memory_object *object = bucket->objects;
    while (object && (strcmp(object->name, name) <= 0 || !text_after(object->name, prefix)))
        object = object->hh.next;
    if (object) {
        text_copy(name, BUCKET_NAME_BYTES, object->name);
        *size = (int64_t)object->contents.size;
    }
    pthread_mutex_unlock(&bucket->lock);
    return object != NULL;
}

int memory_bucket_count(struct memory_bucket *bucket, const char *prefix)
{
    char name[BUCKET_NAME_BYTES] = "";
    int64_t size = 0;
    int count = 0;
    while (find_next(bucket, prefix, name, &size))
        count++;
    return count;
}

static enum status list(struct bucket *base, const char *prefix, bucket_visitor *visit,
                        void *context, struct error *error)
{
    struct memory_bucket *bucket = (struct memory_bucket *)base;
    char name[BUCKET_NAME_BYTES] = "";
    struct bucket_object object = {.name = name, .modified_ms = clock_now(&(struct clock){0})};
    enum status status = pass_gate(bucket, CALL_LIST, error);
    while (status == STATUS_OK && find_next(bucket, prefix, name, &object.size) &&
           visit(context, &object))
        continue;
    return status;
}

static enum status remove_names(struct bucket *base, const char *const *names, size_t count,
                                struct error *error)
{
    struct memory_bucket *bucket = (struct memory_bucket *)base;
    enum status status = pass_gate(bucket, CALL_REMOVE, error);
    for (size_t index = 0; index < count && status == STATUS_OK; index++)
        memory_bucket_lose(bucket, names[index]);
    return status;
}

static enum status begin_upload(struct bucket *base, const char *name, int64_t size, size_t count,
                                struct bucket_upload **begun, struct error *error)
{
    (void)error;
    struct bucket_upload *upload = allocate(sizeof *upload + count * sizeof *upload->pieces);
    *upload =
        (struct bucket_upload){(struct memory_bucket *)base, duplicate_text(name), size, count};
    upload->bucket->open_uploads++;
    *begun = upload;
    return STATUS_OK;
}

static enum status put_piece(struct bucket_upload *upload, size_t index,
                             struct bucket_source source, struct error *error)
{
    REQUIRE(index == upload->count - 1 || source.size >= 5 * MIB);
    enum status status = pass_gate(upload->bucket, CALL_PUT_PIECE, error);
    if (status == STATUS_OK)
        upload->pieces[index] = drain(source);
    return status;
}

static bool can_copy(struct bucket *base, const struct extent *extents, size_t count)
{
    (void)extents, (void)count;
    return ((struct memory_bucket *)base)->can_copy;
}

static enum status copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                              struct error *error)
{
    enum status status = pass_gate(upload->bucket, CALL_COPY_PIECE, error);
    if (status != STATUS_OK)
        return status;
    return copy_range(upload->bucket, range, &upload->pieces[index], error);
}

static void abort_upload(struct bucket_upload *upload)
{
    for (size_t index = 0; index < upload->count; index++)
        buffer_free(&upload->pieces[index]);
    upload->bucket->open_uploads--;
    free(upload->name);
    free(upload);
}

static enum status finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                                 struct error *error)
{
    struct buffer whole = buffer_with_limit(SIZE_MAX);
    for (size_t index = 0; index < upload->count; index++)
        buffer_append(&whole, upload->pieces[index].data, upload->pieces[index].size);
    REQUIRE((int64_t)whole.size == upload->size);
    enum status status = cancellation_check(cancellation, error);
    if (status == STATUS_OK)
        memory_bucket_plant(upload->bucket, upload->name, buffer_bytes(&whole));
    buffer_free(&whole);
    abort_upload(upload);
    return status;
}

static enum status abort_abandoned(struct bucket *base, const char *prefix, int64_t before_ms,
                                   bucket_name_filter *is_ours, void *context, struct error *error)
{
    (void)error;
    char name[BUCKET_NAME_BYTES];
    text_format(name, sizeof name, "%s%032d/merged", prefix, 0);
    REQUIRE(is_ours(context, name));
    text_format(name, sizeof name, "%s1234567890/merged", prefix);
    REQUIRE(!is_ours(context, name));
    ((struct memory_bucket *)base)->aborted_before_ms = before_ms;
    return STATUS_OK;
}

static enum status sign_url(struct bucket *base, const char *name, int64_t *lifetime_ms,
                            struct buffer *url, struct error *error)
{
    (void)base, (void)lifetime_ms, (void)error;
    buffer_format(url, "memory:%s", name);
    return STATUS_OK;
}

static void stay_open(struct bucket *base)
{
    (void)base;
}

static const struct bucket_type memory_type = {
    .name = "memory",
    .put = put,
    .get = get,
    .stat = look_up,
    .list = list,
    .remove = remove_names,
    .begin_upload = begin_upload,
    .put_piece = put_piece,
    .can_copy = can_copy,
    .copy_piece = copy_piece,
    .finish_upload = finish_upload,
    .abort_upload = abort_upload,
    .abort_abandoned = abort_abandoned,
    .sign_url = sign_url,
    .close = stay_open,
};

struct memory_bucket *memory_bucket_open(void)
{
    struct memory_bucket *bucket = allocate(sizeof *bucket);
    bucket->bucket.type = &memory_type;
    pthread_mutex_init(&bucket->lock, NULL);
    return bucket;
}

void memory_bucket_free(struct memory_bucket *bucket)
{
    while (bucket->objects)
        erase(bucket, bucket->objects);
    pthread_mutex_destroy(&bucket->lock);
    free(bucket);
}
