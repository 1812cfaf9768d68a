#include "catalog/sqlite/connection.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>
#include <uthash.h>

enum {
    CHECKPOINT_PAGES = 4000,
    WRITEBACK_PAGES = 500,
};

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
    UT_hash_handle hh;
};

struct sqlite_connection {
    struct session session;
    sqlite3 *database;
    struct prepared *prepared;
    sqlite3_stmt *current;
    bool current_is_kept;
    int outcome;     /* of the last step */
    bool row_is_new; /* stepped to, and not yet handed out */
    int log_pages;   /* after the last commit */
};

/* One writer at a time needs no row locks. */
static const struct fragment fragments[] = {
    {"{now}", "now_ms()"},
    {"{for_update}", ""},
    {"{for_share}", ""},
    {"{skip_locked}", ""},
    {"{greatest}", "max"},
    {"{least}", "min"},
    {"{bytes}", "BLOB"},
    {"{serial_key}", "INTEGER PRIMARY KEY AUTOINCREMENT"},
    {"{integer_key}", "INTEGER PRIMARY KEY"},
    {"{clustered}", "WITHOUT ROWID"},
    {"{unindexed}", "+"},
    {"{bytewise}", ""},
    {"{returning_number}", ""}, /* RETURNING would make a temporary table for each row */
    {"{lock_schema}", "SELECT 1"},
};

/* Even a reader holds the write lock now and then, for a moment. The writer starts to wait for
 * locks only once it has the file, so that a second server is refused at once. */
static const char *const pragmas[] = {
    [SQLITE_WRITER] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                      "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
                      "PRAGMA cache_size = -4096; PRAGMA journal_size_limit = 33554432;"
                      "PRAGMA busy_timeout = 5000",
    [SQLITE_READER] = "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY;"
                      "PRAGMA cache_size = -1024; PRAGMA busy_timeout = 5000;"
                      "PRAGMA case_sensitive_like = ON",
};

static enum status describe_failure(const struct sqlite_connection *connection, int code,
                                    struct error *error)
{
    const char *path = connection->session.driver->runtime->settings->db_sqlite_path;
    if (code == SQLITE_BUSY)
        return fail(error, STATUS_UNAVAILABLE,
                    "sqlite: another process is using %s; replicas need DB_DRIVER=postgres", path);
    bool is_full = code == SQLITE_FULL ||
                   (code == SQLITE_IOERR && sqlite3_system_errno(connection->database) == ENOSPC);
    return fail(error, is_full ? STATUS_NO_SPACE : STATUS_UNAVAILABLE, "sqlite: %s: %s", path,
                sqlite3_errmsg(connection->database));
}

static bool succeeded(struct sqlite_connection *connection, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    connection->session.status = describe_failure(connection, code, connection->session.error);
    return false;
}

/* A statement left running would pin a snapshot, and the log would grow without bound. */
static void end_query(struct sqlite_connection *connection)
{
    if (connection->current_is_kept)
        sqlite3_reset(connection->current);
    else
        sqlite3_finalize(connection->current);
    connection->current = NULL;
    connection->outcome = SQLITE_DONE;
    connection->row_is_new = false;
}

static bool prepare(struct sqlite_connection *connection, const struct query *query)
{
    end_query(connection);
    connection->current_is_kept = query->mode != QUERY_UNPREPARED;
    struct prepared *prepared = NULL;
    if (connection->current_is_kept)
        HASH_FIND_PTR(connection->prepared, &query->sql, prepared);
    if (prepared) {
        connection->current = prepared->statement;
        return true;
    }

    struct buffer sql = buffer_with_limit(SIZE_MAX);
    sql_expand(query->sql, fragments, COUNT_OF(fragments), "?", &sql);
    int code = sqlite3_prepare_v2(connection->database, sql.data, -1, &connection->current, NULL);
    buffer_free(&sql);
    if (code == SQLITE_OK && connection->current_is_kept) {
        prepared = allocate(sizeof *prepared);
        prepared->sql = query->sql;
        prepared->statement = connection->current;
        HASH_ADD_PTR(connection->prepared, sql, prepared);
    }
    return succeeded(connection, code);
}

static void run_bare(struct sqlite_connection *connection, const char *sql)
{
    if (prepare(connection, &(struct query){.sql = sql}))
        succeeded(connection, sqlite3_step(connection->current));
}

static int bind(sqlite3_stmt *statement, int parameter, const struct value *value)
{
    /* A null pointer would bind NULL. */
    const void *data = value->bytes.data ? value->bytes.data : "";
    int size = (int)value->bytes.size;
    if (value->type == VALUE_INTEGER)
        return sqlite3_bind_int64(statement, parameter, value->integer);
    if (value->type == VALUE_TEXT)
        return sqlite3_bind_text(statement, parameter, data, size, SQLITE_STATIC);
    return sqlite3_bind_blob(statement, parameter, data, size, SQLITE_STATIC);
}

static int run_set(sqlite3_stmt *statement, const struct query *query, size_t set)
{
    if (set > 0)
        sqlite3_reset(statement);
    for (size_t index = 0; index < query->width; index++) {
        int code = bind(statement, (int)index + 1, &query->arguments[set * query->width + index]);
        if (code != SQLITE_OK)
            return code;
    }
    return sqlite3_step(statement);
}

int64_t sqlite_start(struct session *session, const struct query *query)
{
    struct sqlite_connection *connection = (struct sqlite_connection *)session;
    /* One read transaction for all the sets is cheaper than one for each. */
    if (query->set_count > 1 && sqlite3_get_autocommit(connection->database))
        run_bare(connection, "BEGIN");
    if (!prepare(connection, query))
        return 0;

    for (size_t set = 0; set < query->set_count && connection->outcome == SQLITE_DONE; set++)
        connection->outcome = run_set(connection->current, query, set);
    connection->row_is_new = true;
    if (!succeeded(connection, connection->outcome) || connection->outcome == SQLITE_ROW ||
        sqlite3_stmt_readonly(connection->current))
        return 0;
    return query->mode == QUERY_NUMBERED ? sqlite3_last_insert_rowid(connection->database)
                                         : sqlite3_changes(connection->database);
}

bool sqlite_next_row(struct session *session)
{
    struct sqlite_connection *connection = (struct sqlite_connection *)session;
    if (!connection->row_is_new && connection->outcome == SQLITE_ROW)
        connection->outcome = sqlite3_step(connection->current);
    connection->row_is_new = false;
    return succeeded(connection, connection->outcome) && connection->outcome == SQLITE_ROW;
}

int64_t sqlite_integer(struct session *session, int column)
{
    return sqlite3_column_int64(((struct sqlite_connection *)session)->current, column);
}

struct bytes sqlite_bytes(struct session *session, int column)
{
    sqlite3_stmt *statement = ((struct sqlite_connection *)session)->current;
    const void *data = sqlite3_column_blob(statement, column);
    return (struct bytes){data, (size_t)sqlite3_column_bytes(statement, column)};
}

struct session *sqlite_begin_session(struct sqlite_connection *connection, struct error *error)
{
    connection->session.status = STATUS_OK;
    connection->session.error = error;
    return &connection->session;
}

enum status sqlite_end_session(struct sqlite_connection *connection, enum status outcome)
{
    if (!sqlite3_get_autocommit(connection->database))
        run_bare(connection, "ROLLBACK");
    end_query(connection);
    return connection->session.status != STATUS_OK ? connection->session.status : outcome;
}

int64_t sqlite_count_changes(struct sqlite_connection *connection)
{
    end_query(connection);
    return sqlite3_total_changes64(connection->database);
}

void sqlite_checkpoint(struct sqlite_connection *connection)
{
    sqlite3_wal_checkpoint(connection->database, NULL);
}

/* Runs after each commit. Every write waits while a checkpoint syncs the log, so the kernel is
 * asked to write the log out ahead of that. Opening and closing the log is safe, since SQLite holds
 * no lock on that file. */
static int checkpoint_if_due(void *context, sqlite3 *database, const char *name, int log_pages)
{
    struct sqlite_connection *connection = context;
    if (log_pages >= CHECKPOINT_PAGES) {
        sqlite_checkpoint(connection);
    } else if (log_pages / WRITEBACK_PAGES > connection->log_pages / WRITEBACK_PAGES) {
        const char *path = sqlite3_filename_wal(sqlite3_db_filename(database, name));
        int log = open(path, O_RDONLY | O_CLOEXEC);
        if (log >= 0) {
            sync_file_range(log, 0, 0, SYNC_FILE_RANGE_WRITE);
            close(log);
        }
    }
    connection->log_pages = log_pages;
    return SQLITE_OK;
}

static void now_ms(sqlite3_context *call, int argument_count, sqlite3_value **arguments)
{
    (void)argument_count;
    (void)arguments;
    const struct driver *driver = sqlite3_user_data(call);
    sqlite3_result_int64(call, clock_now(driver->runtime->clock));
}

enum status sqlite_connect(struct driver *driver, enum sqlite_role role,
                           struct sqlite_connection **connection, struct error *error)
{
    /* Statistics would put one lock around every allocation. Only the first call has an effect. */
    if (role == SQLITE_WRITER)
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

    struct sqlite_connection *opened = allocate(sizeof *opened);
    opened->session.driver = driver;
    int code = sqlite3_open_v2(driver->runtime->settings->db_sqlite_path, &opened->database,
                               SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                               "unix-excl");
    /* Declared deterministic so that it is read once a statement, and can bound an index scan. */
    if (code == SQLITE_OK)
        code =
            sqlite3_create_function(opened->database, "now_ms", 0,
                                    SQLITE_UTF8 | SQLITE_DETERMINISTIC, driver, now_ms, NULL, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_exec(opened->database, pragmas[role], NULL, NULL, NULL);
    if (code != SQLITE_OK) {
        enum status status = describe_failure(opened, code, error);
        sqlite_disconnect(opened);
        return status;
    }
    sqlite3_wal_hook(opened->database, checkpoint_if_due, opened);
    *connection = opened;
    return STATUS_OK;
}

void sqlite_disconnect(struct sqlite_connection *connection)
{
    struct prepared *prepared = connection->prepared;
    HASH_CLEAR(hh, connection->prepared);
    while (prepared) {
        struct prepared *next = prepared->hh.next;
        sqlite3_finalize(prepared->statement);
        free(prepared);
        prepared = next;
    }
    sqlite3_close(connection->database);
    free(connection);
}
