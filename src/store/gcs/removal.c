/* Google deletes one object a call, so many are deleted side by side. */
#include "store/gcs/gcs.h"

#include <pthread.h>
#include <sys/param.h>

struct removal {
    struct gcs *gcs;
    const char *const *names;
    size_t count;
    atomic_size_t next;
    atomic_bool deleted_any;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t helper_ended;
    size_t helpers;
    enum status status;
    struct error *error;
};

struct helper {
    struct task task;
    struct removal *removal;
};

static void remove_until_done(struct removal *removal)
{
    for (size_t index; (index = removal->next++) < removal->count;) {
        struct call call = {
            .method = "DELETE", .name = removal->names[index], .right = "storage.objects.delete"};
        struct answer answer;
        struct error error;
        enum status status = wire_call(&removal->gcs->wire, &call, &answer, &error);
        if (status == STATUS_OK) {
            removal->deleted_any = true;
        } else if (answer.reply.status != 404) {
            removal->next = removal->count;
            pthread_mutex_lock(&removal->lock);
            removal->status = status;
            *removal->error = error;
            pthread_mutex_unlock(&removal->lock);
        }
        http_reply_free(&answer.reply);
    }
}

static void help(struct task *task)
{
    struct removal *removal = ((struct helper *)task)->removal;
    remove_until_done(removal);
    pthread_mutex_lock(&removal->lock);
    removal->helpers--;
    pthread_cond_signal(&removal->helper_ended);
    pthread_mutex_unlock(&removal->lock);
}

static bool look_no_further(void *context, const struct bucket_object *object)
{
    (void)context, (void)object;
    return false;
}

enum status gcs_remove(struct bucket *bucket, const char *const *names, size_t count,
                       struct error *error)
{
    struct removal removal = {.gcs = gcs_of(bucket),
                              .names = names,
                              .count = count,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .helper_ended = PTHREAD_COND_INITIALIZER,
                              .error = error};
    struct helper helpers[GCS_DELETERS];
    struct thread_pool *pool = removal.gcs->deleters;
    pthread_mutex_lock(&removal.lock);
    while (removal.helpers + 1 < MIN(count, GCS_DELETERS) && thread_pool_has_room(pool)) {
        struct helper *helper = &helpers[removal.helpers++];
        *helper = (struct helper){{.run = help}, &removal};
        thread_pool_submit(pool, &helper->task);
    }
    pthread_mutex_unlock(&removal.lock);

    remove_until_done(&removal);
    pthread_mutex_lock(&removal.lock);
    while (removal.helpers > 0)
        pthread_cond_wait(&removal.helper_ended, &removal.lock);
    pthread_mutex_unlock(&removal.lock);
    pthread_cond_destroy(&removal.helper_ended);
    pthread_mutex_destroy(&removal.lock);

    /* Nothing but 404s: is it the bucket that is missing? */
    if (removal.status == STATUS_OK && count > 0 && !removal.deleted_any)
        return gcs_list(bucket, names[0], look_no_further, NULL, error);
    return removal.status;
}
