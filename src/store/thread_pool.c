#include "store/thread_pool.h"

#include "base/memory.h"
#include "base/status.h"

#include <pthread.h>
#include <stdlib.h>

struct crew {
    const char *name;
    size_t size;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct task *first;
    struct task *last;
    size_t unfinished; /* waiting or running */
    bool closing;
    size_t thread_count;
    pthread_t threads[];
};

static void *serve(void *context)
{
    struct crew *crew = context;
    pthread_setname_np(pthread_self(), crew->name);
    pthread_mutex_lock(&crew->lock);
    while (crew->first || !crew->closing) {
        struct task *task = crew->first;
        if (!task) {
            pthread_cond_wait(&crew->submitted, &crew->lock);
            continue;
        }
        crew->first = task->next;
        pthread_mutex_unlock(&crew->lock);
        task->run(task);
        pthread_mutex_lock(&crew->lock);
        crew->unfinished--;
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

struct crew *crew_open(const char *name, size_t size)
{
    struct crew *crew = allocate(sizeof *crew + size * sizeof *crew->threads);
    crew->name = name;
    crew->size = size;
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->submitted, NULL);
    /* With this one, a process limit that is reached later only slows the crew. */
    int result = pthread_create(&crew->threads[crew->thread_count++], NULL, serve, crew);
    REQUIRE(result == 0);
    return crew;
}

void crew_close(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->closing = true;
    pthread_cond_broadcast(&crew->submitted);
    pthread_mutex_unlock(&crew->lock);
    for (size_t index = 0; index < crew->thread_count; index++)
        pthread_join(crew->threads[index], NULL);
    pthread_cond_destroy(&crew->submitted);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}

void crew_submit(struct crew *crew, struct task *task)
{
    pthread_mutex_lock(&crew->lock);
    task->next = NULL;
    *(crew->first ? &crew->last->next : &crew->first) = task;
    crew->last = task;
    crew->unfinished++;
    if (crew->thread_count < crew->unfinished && crew->thread_count < crew->size &&
        pthread_create(&crew->threads[crew->thread_count], NULL, serve, crew) == 0)
        crew->thread_count++;
    pthread_cond_signal(&crew->submitted);
    pthread_mutex_unlock(&crew->lock);
}

bool crew_has_room(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    bool has_room = crew->unfinished < crew->size;
    pthread_mutex_unlock(&crew->lock);
    return has_room;
}
