#include "support/faults.h"

#include "base/memory.h"
#include "support/fixture.h"

#include <stdlib.h>

#define OWNER(pointer, member) \
    ((struct faults *)((const char *)(pointer)-offsetof(struct faults, member)))

enum verdict {
    WORKS,
    DOES_NOTHING,
    LOSES_ANSWER,
};

static enum verdict judge(struct faults *faults, bool is_down, struct error *error)
{
    bool fires = faults->countdown > 0 && --faults->countdown == 0;
    if (fires)
        faults->fired = true;
    if (fires && faults->kind == FAULT_DEATH)
        faults->database_is_down = faults->store_is_down = true;
    bool only_repeats = faults->kind == FAULT_RUN_TWICE || faults->kind == FAULT_ROLLED_BACK;
    if ((!fires || only_repeats) && !is_down)
        return WORKS;
    error_describe(error, "injected fault");
    return !is_down && faults->kind == FAULT_ANSWER_LOST ? LOSES_ANSWER : DOES_NOTHING;
}

/* The body of a function that makes `call` unless a fault stops it. */
#define RETURN_FAULTY(faults, is_down, call)                                    \
    enum verdict verdict = judge(faults, (faults)->is_down, error);             \
    enum status status = verdict == DOES_NOTHING ? STATUS_UNAVAILABLE : (call); \
    return verdict == WORKS ? status : STATUS_UNAVAILABLE

#define FORWARD(slot, ...)                       \
    struct faults *faults = OWNER(store, store); \
    RETURN_FAULTY(faults, store_is_down,         \
                  faults->real_store->type->slot(faults->real_store, __VA_ARGS__))

struct doomed_work {
    session_work *work;
    void *context;
};

static enum status work_in_vain(struct session *session, void *context)
{
    const struct doomed_work *doomed = context;
    doomed->work(session, doomed->context);
    return STATUS_CONFLICT;
}

static enum status run(struct driver *driver, enum work_kind kind, session_work *work,
                       void *context, struct error *error)
{
    struct faults *faults = OWNER(driver->type, driver_type);
    if (faults->kind == FAULT_ROLLED_BACK && faults->countdown == 1)
        faults->real_driver_type->run(driver, kind, work_in_vain,
                                      &(struct doomed_work){work, context}, error);
    if (faults->kind == FAULT_RUN_TWICE && faults->countdown == 1) {
        judge(faults, false, error);
        if (faults->before_runs)
            faults->before_runs(faults->context);
        enum status first = run(driver, kind, work, context, error);
        if (first != STATUS_OK)
            return first;
        if (faults->between_runs)
            faults->between_runs(faults->context);
    }
    RETURN_FAULTY(faults, database_is_down,
                  faults->real_driver_type->run(driver, kind, work, context, error));
}

struct faulty_writer {
    struct store_writer writer;
    struct store_writer *real;
};

static enum status append(struct store_writer *writer, struct bytes piece, struct error *error)
{
    struct store_writer *real = ((struct faulty_writer *)writer)->real;
    RETURN_FAULTY(OWNER(writer->store, store), store_is_down, real->append(real, piece, error));
}

static void abort_writer(struct store_writer *writer)
{
    store_abort(((struct faulty_writer *)writer)->real);
    free(writer);
}

static enum status commit(struct store_writer *writer, struct error *error)
{
    struct faults *faults = OWNER(writer->store, store);
    enum verdict verdict = judge(faults, faults->store_is_down, error);
    if (verdict == DOES_NOTHING) {
        abort_writer(writer);
        return STATUS_UNAVAILABLE;
    }
    enum status status = store_commit(((struct faulty_writer *)writer)->real, error);
    free(writer);
    return verdict == WORKS ? status : STATUS_UNAVAILABLE;
}

static enum status create(struct store *store, struct location_id location, int64_t part,
                          struct store_writer **writer, struct error *error)
{
    struct faults *faults = OWNER(store, store);
    struct faulty_writer made = {{store, append, commit, abort_writer}, NULL};
    if (judge(faults, faults->store_is_down, error) != WORKS)
        return STATUS_UNAVAILABLE;
    enum status status = store_create(faults->real_store, location, part, &made.real, error);
    if (status == STATUS_OK)
        *writer = duplicate(&made, sizeof made);
    return status;
}

static enum status open_range(struct store *store, struct shared_range range,
                              struct store_writer **writer, struct error *error)
{
    struct faults *faults = OWNER(store, store);
    struct faulty_writer made = {{store, append, commit, abort_writer}, NULL};
    if (judge(faults, faults->store_is_down, error) != WORKS)
        return STATUS_UNAVAILABLE;
    enum status status = store_open_range(faults->real_store, range, &made.real, error);
    if (status == STATUS_OK)
        *writer = duplicate(&made, sizeof made);
    return status;
}

static enum status trim_shared(struct store *store, struct location_id location, int64_t size,
                               struct error *error)
{
    FORWARD(trim_shared, location, size, error);
}

static enum status free_shared(struct store *store, struct location_id location,
                               struct extent unused, struct error *error)
{
    FORWARD(free_shared, location, unused, error);
}

struct faulty_reader {
    struct store_reader reader;
    struct store_reader *real;
};

static enum status next(struct store_reader *reader, struct span *span, struct error *error)
{
    struct store_reader *real = ((struct faulty_reader *)reader)->real;
    RETURN_FAULTY(OWNER(reader->store, store), store_is_down, real->next(real, span, error));
}

static void close_reader(struct store_reader *reader)
{
    store_close_reader(((struct faulty_reader *)reader)->real);
    free(reader);
}

static enum status read_payload(struct store *store, const struct payload *payload, int64_t offset,
                                int64_t length, struct store_reader **reader, struct error *error)
{
    struct faults *faults = OWNER(store, store);
    struct faulty_reader made = {{store, next, close_reader}, NULL};
    if (judge(faults, faults->store_is_down, error) != WORKS)
        return STATUS_UNAVAILABLE;
    enum status status = store_read(faults->real_store, payload, offset, length, &made.real, error);
    if (status == STATUS_OK)
        *reader = duplicate(&made, sizeof made);
    return status;
}

static enum status check(struct store *store, struct location_id location, struct object object,
                         struct error *error)
{
    FORWARD(check, location, object, error);
}

struct interrupted_join {
    struct faults *faults;
    struct cancellation cancellation;
};

static bool interrupt_join(void *context)
{
    const struct interrupted_join *join = context;
    void (*during_join)(void *) = join->faults->during_join;
    join->faults->during_join = NULL;
    if (during_join)
        during_join(join->faults->context);
    return join->cancellation.is_cancelled(join->cancellation.context);
}

static enum status join(struct store *store, const struct payload *payload,
                        struct cancellation cancellation, struct error *error)
{
    struct interrupted_join interrupted = {OWNER(store, store), cancellation};
    struct cancellation interruption = {interrupt_join, &interrupted};
    FORWARD(join, payload, interruption, error);
}

static enum status remove_part(struct store *store, struct location_id location, int64_t part,
                               struct error *error)
{
    FORWARD(remove_part, location, part, error);
}

static enum status remove_folder(struct store *store, struct location_id location,
                                 const struct object *kept, struct error *error)
{
    FORWARD(remove, location, kept, error);
}

static enum status walk(struct store *store, store_visitor *visit, void *context,
                        struct error *error)
{
    FORWARD(walk, visit, context, error);
}

static enum status read_marker(struct store *store, struct buffer *marker, struct error *error)
{
    FORWARD(read_marker, marker, error);
}

static enum status write_marker(struct store *store, struct bytes marker, struct error *error)
{
    FORWARD(write_marker, marker, error);
}

/* A real sync would wait for all else that this machine is writing. */
static enum status sync_store(struct store *store, struct error *error)
{
    RETURN_FAULTY(OWNER(store, store), store_is_down, STATUS_OK);
}

static enum status measure(struct store *store, struct store_space *space, struct error *error)
{
    const struct faults *faults = OWNER(store, store);
    if (faults->volume.capacity_bytes == 0)
        return store_measure(faults->real_store, space, error);
    *space = faults->volume;
    space->free_bytes -= stored_bytes(faults->real_store);
    return STATUS_OK;
}

struct store *faults_insert(struct faults *faults, struct catalog *catalog, struct store *store)
{
    faults->real_driver_type = catalog->driver->type;
    faults->driver_type = *catalog->driver->type;
    faults->driver_type.run = run;
    catalog->driver->type = &faults->driver_type;

    faults->real_store = store;
    faults->store_type = (struct store_type){
        .name = "faulty",
        .checks_are_cheap = true,
        .create = create,
        .read = read_payload,
        .check = check,
        .join = join,
        .remove_part = remove_part,
        .remove = remove_folder,
        .walk = walk,
        .read_marker = read_marker,
        .write_marker = write_marker,
        .sync = catalog_is_shared(catalog) ? NULL : sync_store,
        .measure = measure,
    };
    faults->store = (struct store){&faults->store_type, store->runtime};
    return &faults->store;
}

void faults_allow_sharing(struct faults *faults)
{
    faults->store_type.open_range = open_range;
    faults->store_type.trim_shared = trim_shared;
    faults->store_type.free_shared = free_shared;
}

void faults_arm(struct faults *faults, int call, enum fault_kind kind)
{
    faults->countdown = call;
    faults->kind = kind;
    faults->fired = false;
}

bool faults_clear(struct faults *faults)
{
    bool fired = faults->fired;
    faults_arm(faults, 0, FAULT_REFUSED);
    faults->database_is_down = faults->store_is_down = false;
    return fired;
}

static bool add_bytes(void *total, const struct stored_location *location)
{
    *(int64_t *)total += location->bytes;
    return true;
}

int64_t stored_bytes(struct store *store)
{
    int64_t total = 0;
    struct error error;
    assert_ok(store_walk(store, add_bytes, &total, &error), &error);
    return total;
}
