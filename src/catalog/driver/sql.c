#include "catalog/driver/sql.h"

#include "base/text.h"

static const struct fragment *fragment_at(const char *sql, const struct fragment *fragments,
                                          size_t count)
{
    while (count > 0 && !text_after(sql, fragments[count - 1].name))
        count--;
    REQUIRE(count > 0);
    return &fragments[count - 1];
}

void sql_expand(const char *sql, const struct fragment *fragments, size_t fragment_count,
                const char *parameter_prefix, struct buffer *expanded)
{
    while (*sql) {
        size_t taken = strcspn(sql, "{$");
        if (taken > 0) {
            buffer_append(expanded, sql, taken);
        } else if (*sql == '$') {
            buffer_append_text(expanded, parameter_prefix);
            taken = 1;
        } else {
            const struct fragment *fragment = fragment_at(sql, fragments, fragment_count);
            buffer_append_text(expanded, fragment->text);
            taken = strlen(fragment->name);
        }
        sql += taken;
    }
}

int64_t sql_start(struct session *session, const struct query *query)
{
    if (session->status != STATUS_OK)
        return 0;
    return session->driver->type->start(session, query);
}

int64_t sql_result(struct session *session, const struct query *query)
{
    int64_t result = sql_start(session, query);
    return sql_next(session) ? sql_integer(session, 0) : result;
}

void sql_run_bare(struct session *session, const char *sql)
{
    sql_start(session, &(struct query){.sql = sql, .mode = QUERY_ONCE, .set_count = 1});
}

bool sql_next(struct session *session)
{
    return session->status == STATUS_OK && session->driver->type->next_row(session);
}

int64_t sql_integer(struct session *session, int column)
{
    return session->driver->type->integer(session, column);
}

struct bytes sql_bytes(struct session *session, int column)
{
    return session->driver->type->bytes(session, column);
}

static size_t copy_column(struct session *session, int column, void *data, size_t capacity)
{
    struct bytes value = sql_bytes(session, column);
    size_t size = value.size < capacity ? value.size : capacity;
    if (size > 0)
        memcpy(data, value.data, size);
    return size;
}

void sql_text(struct session *session, int column, char *text, size_t capacity)
{
    text[copy_column(session, column, text, capacity - 1)] = '\0';
}

struct location_id sql_location_id(struct session *session, int column)
{
    struct location_id id = {0};
    copy_column(session, column, &id, sizeof id);
    return id;
}

static enum status counted(const struct driver *driver, enum status status)
{
    if (status == STATUS_UNAVAILABLE || status == STATUS_NO_SPACE)
        metric_add(driver->runtime->metrics, METRIC_DATABASE_ERRORS, 1);
    return status;
}

enum status catalog_run(struct catalog *catalog, enum work_kind kind, session_work *work,
                        void *context, struct error *error)
{
    struct driver *driver = catalog->driver;
    return counted(driver, driver->type->run(driver, kind, work, context, error));
}

enum status catalog_read_for_download(struct catalog *catalog, session_work *work, void *context,
                                      struct error *error)
{
    enum status status = catalog_run(catalog, WORK_READ_ANYWHERE, work, context, error);
    if (status != STATUS_UNAVAILABLE)
        return status;
    return catalog_run(catalog, WORK_PATIENT_READ, work, context, error);
}

static enum status find_alone(struct session *session, void *context)
{
    const struct finding *finding = context;
    sql_start(session, &finding->query);
    if (sql_next(session))
        finding->read_row(session, finding->context);
    return STATUS_OK;
}

enum status catalog_find(struct catalog *catalog, const struct finding *finding,
                         struct error *error)
{
    struct driver *driver = catalog->driver;
    if (finding->is_brief && driver->type->find)
        return counted(driver, driver->type->find(driver, finding, error));
    return catalog_run(catalog, WORK_READ, find_alone, (void *)finding, error);
}

struct lone_query {
    const struct query *query;
    int64_t result;
};

static enum status run_lone_query(struct session *session, void *context)
{
    struct lone_query *lone = context;
    lone->result = sql_result(session, lone->query);
    return STATUS_OK;
}

enum status catalog_run_query(struct catalog *catalog, enum work_kind kind,
                              const struct query *query, int64_t *result, struct error *error)
{
    struct lone_query lone = {.query = query};
    enum status status = catalog_run(catalog, kind, run_lone_query, &lone, error);
    if (result)
        *result = lone.result;
    return status;
}
