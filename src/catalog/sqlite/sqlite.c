/* The SQLite driver.
 *
 * 1. All writes and checkpoints use one connection: before SQLite 3.51.3, a checkpoint beside
 *    another connection's write can corrupt the log.
 * 2. Writers that arrive together share a commit. If one is refused after it has changed rows, or
 *    the database fails, all is undone and each half of them runs again. A savepoint for each
 *    writer would copy every page that it changes.
 * 3. The process holds the file's lock for as long as it runs. That keeps a second server out, and
 *    spares each read its locking system calls. */
#include "base/batch.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/pool.h"
#include "catalog/sqlite/connection.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    READERS = 6,
    WRITES_PER_COMMIT = 64,
    RESERVE_BYTES = 1 * MIB,
};

struct sqlite_driver {
    struct driver driver;
    struct pool *readers;
    struct batch *writes;
    struct sqlite_connection *writer;
    /* A file that is given up when the volume fills, so that an eviction can still commit. */
    struct buffer reserve_path;
    bool has_reserve;
    int64_t reserve_due_ms;
};

struct write {
    session_work *work;
    void *context;
    struct error *error;
    enum status status;
};

static void keep_reserve(struct sqlite_driver *sqlite)
{
    if (sqlite->has_reserve || monotonic_ms() < sqlite->reserve_due_ms)
        return;
    int file = open(sqlite->reserve_path.data, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0) {
        sqlite->has_reserve = posix_fallocate(file, 0, RESERVE_BYTES) == 0;
        close(file);
    }
    sqlite->reserve_due_ms = monotonic_ms() + MINUTE_MS;
}

static void make_room(struct sqlite_driver *sqlite)
{
    unlink(sqlite->reserve_path.data);
    sqlite->has_reserve = false;
    sqlite->reserve_due_ms = monotonic_ms() + MINUTE_MS;
    sqlite_checkpoint(sqlite->writer);
}

/* Sets each write's status. False if nothing was committed: the database failed, or a write was
 * refused that must be undone. */
static bool transact(struct sqlite_connection *writer, void *const *writes, size_t count)
{
    struct write *write = writes[0];
    struct session *session = sqlite_begin_session(writer, write->error);
    bool may_commit = true;

    sql_run_bare(session, "BEGIN IMMEDIATE");
    for (size_t index = 0; index < count && may_commit && session->status == STATUS_OK; index++) {
        const int64_t changes = sqlite_count_changes(writer);
        write = writes[index];
        session->error = write->error;
        write->status = write->work(session, write->context);
        may_commit =
            write->status == STATUS_OK || (count > 1 && sqlite_count_changes(writer) == changes);
    }
    if (may_commit)
        sql_run_bare(session, "COMMIT");
    write->status = sqlite_end_session(writer, write->status);
    return may_commit && session->status == STATUS_OK;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void transact_or_split(struct sqlite_driver *sqlite, void *const *writes, size_t count)
{
    if (transact(sqlite->writer, writes, count))
        return;
    if (count > 1) {
        transact_or_split(sqlite, writes, count / 2);
        transact_or_split(sqlite, writes + count / 2, count - count / 2);
    } else if (((const struct write *)writes[0])->status == STATUS_NO_SPACE) {
        make_room(sqlite);
        transact(sqlite->writer, writes, 1);
    }
}

static void run_writes(void *sqlite, void *const *writes, size_t count)
{
    transact_or_split(sqlite, writes, count);
    keep_reserve(sqlite);
}

static enum status run(struct driver *driver, enum work_kind kind, session_work *work,
                       void *context, struct error *error)
{
    struct sqlite_driver *sqlite = (struct sqlite_driver *)driver;

    if (kind == WORK_WRITE || kind == WORK_PATIENT_WRITE) {
        struct write write = {work, context, error, STATUS_OK};
        batch_submit(sqlite->writes, &write);
        return write.status;
    }

    void *reader = NULL;
    enum status status = pool_borrow(sqlite->readers, &reader, error);
    if (status != STATUS_OK)
        return status;
    status = sqlite_end_session(reader, work(sqlite_begin_session(reader, error), context));
    pool_return(sqlite->readers, reader);
    return status;
}

static enum status connect_reader(void *context, void **handle, struct error *error)
{
    struct sqlite_connection *reader = NULL;
    enum status status = sqlite_connect(context, SQLITE_READER, &reader, error);
    *handle = reader;
    return status;
}

static void disconnect_reader(void *handle)
{
    sqlite_disconnect(handle);
}

static void close_driver(struct driver *driver)
{
    struct sqlite_driver *sqlite = (struct sqlite_driver *)driver;
    pool_close(sqlite->readers);
    batch_close(sqlite->writes);
    sqlite_disconnect(sqlite->writer);
    buffer_free(&sqlite->reserve_path);
    free(sqlite);
}

static const struct driver_type sqlite_type = {
    .run = run,
    .start = sqlite_start,
    .next_row = sqlite_next_row,
    .integer = sqlite_integer,
    .bytes = sqlite_bytes,
    .close = close_driver,
};

/* The file holds secrets, and SQLite gives its log the same mode. */
static enum status create_private_file(const char *path, struct error *error)
{
    char *copy = duplicate_text(path);
    enum status status = folders_make(dirname(copy), error);
    free(copy);
    if (status != STATUS_OK)
        return status;

    /* SQLite would not say why it cannot write there. */
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_with_errno(error, "open the database", path);
    close(file);
    return STATUS_OK;
}

enum status sqlite_open(const struct runtime *runtime, struct driver **driver, struct error *error)
{
    static const struct pool_type reader_type = {connect_reader, disconnect_reader};
    const char *path = runtime->settings->db_sqlite_path;

    struct sqlite_driver *sqlite = allocate(sizeof *sqlite);
    sqlite->driver = (struct driver){&sqlite_type, runtime};
    enum status status = create_private_file(path, error);
    if (status == STATUS_OK)
        status = sqlite_connect(&sqlite->driver, SQLITE_WRITER, &sqlite->writer, error);
    if (status != STATUS_OK) {
        free(sqlite);
        return status;
    }
    sqlite->readers = pool_open(&reader_type, &sqlite->driver, READERS);
    sqlite->writes = batch_open(run_writes, sqlite, WRITES_PER_COMMIT, 1);
    sqlite->reserve_path = buffer_with_limit(SIZE_MAX);
    buffer_format(&sqlite->reserve_path, "%s-reserve", path);
    *driver = &sqlite->driver;
    return STATUS_OK;
}
