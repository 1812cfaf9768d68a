/* The line break before our block is ours too. It is there whenever the file was, which is how a
 * missing file, an empty one and one with no final line break each come back as they were. */
#include "cli/runner_environment.h"

#include "base/text.h"

#define BLOCK_BEGIN "# Added by actions-cached connect-runner; its --undo takes this block out."
#define BLOCK_END "# End of the actions-cached block."
#define HOOK_NAME "ACTIONS_RUNNER_HOOK_JOB_STARTED"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    if (text_after(line, "\r\n"))
        return line + 2;
    return *line ? line + 1 : line;
}

/* The first line from `line` on that starts with `prefix`, or NULL. */
static const char *find_line(const char *line, const char *prefix)
{
    for (; *line; line = next_line(line))
        if (text_after(line, prefix))
            return line;
    return NULL;
}

static const char *first_line(const struct buffer *text)
{
    const char *after_mark = text_after(buffer_text(text), BYTE_ORDER_MARK);
    return after_mark ? after_mark : buffer_text(text);
}

/* Appends `lead` and the value that the runner would take for `assignment` ("NAME="), if any. */
static void carry_on(struct buffer *block, const char *lead, const struct buffer *text,
                     const char *assignment)
{
    const char *value = "";
    for (const char *line = first_line(text); (line = find_line(line, assignment));
         line = next_line(line))
        value = line + strlen(assignment);

    int size = (int)strcspn(value, "\r\n");
    if (size > 0)
        buffer_format(block, "%s%.*s", lead, size, value);
}

/* An editor may since have changed every line break, so the block's own says which kind is ours. */
static const char *before_separator(const char *start, const char *begin)
{
    const char *line_break = begin + strcspn(begin, "\r\n");
    size_t size = (size_t)(next_line(begin) - line_break);
    bool separated = (size_t)(begin - start) >= size && memcmp(begin - size, line_break, size) == 0;
    return separated ? begin - size : begin;
}

static void cut(struct buffer *text, const char *from, const char *to)
{
    memmove(text->data + (from - text->data), to, strlen(to) + 1);
    text->size -= (size_t)(to - from);
}

enum status runner_environment_disconnect(struct runner_environment *environment,
                                          struct error *error)
{
    const char *start = buffer_text(&environment->text);
    if (strlen(start) != environment->text.size) {
        return fail(error, STATUS_CONFLICT,
                    ".env holds NUL bytes, as UTF-16 does: save it as UTF-8");
    }

    for (const char *begin; (begin = find_line(first_line(&environment->text), BLOCK_BEGIN));) {
        const char *end = find_line(begin, BLOCK_END);
        if (!end) {
            return fail(error, STATUS_CONFLICT,
                        "our block in .env has lost its last line: put \"" BLOCK_END "\" back");
        }

        const char *from = before_separator(start, begin);
        const char *rest = next_line(end);
        bool would_join_lines = *rest && from > start && !strchr("\r\n", from[-1]);
        environment->exists = begin > start || *rest;
        cut(&environment->text, would_join_lines ? begin : from, rest);
    }
    return STATUS_OK;
}

/* Node splits NODE_OPTIONS at spaces outside double quotes. */
static void append_node_argument(struct buffer *block, const char *argument)
{
    buffer_append_text(block, "\"");
    for (; *argument; argument++)
        buffer_format(block, "%s%c", strchr("\"\\", *argument) ? "\\" : "", *argument);
    buffer_append_text(block, "\"");
}

enum status runner_environment_connect(struct runner_environment *environment,
                                       const struct runner_connection *connection,
                                       struct error *error)
{
    if (strpbrk(connection->preload_path, "\r\n"))
        return fail(error, STATUS_CONFLICT, ".env cannot name a path that has a line break in it");
    enum status status = runner_environment_disconnect(environment, error);
    if (status != STATUS_OK)
        return status;

    struct buffer *text = &environment->text;
    struct buffer block = buffer_with_limit(RUNNER_ENVIRONMENT_MAX_BYTES);
    buffer_format(&block, "%s" BLOCK_BEGIN "\nACTIONS_CACHED_URL=%s\nNODE_OPTIONS=--require ",
                  environment->exists ? "\n" : "", connection->url);
    append_node_argument(&block, connection->preload_path);
    carry_on(&block, " ", text, "NODE_OPTIONS=");
    if (connection->hook_path) {
        buffer_format(&block, "\n" HOOK_NAME "=%s", connection->hook_path);
        carry_on(&block, "\nACTIONS_CACHED_NEXT_HOOK=", text, HOOK_NAME "=");
    }
    buffer_append_text(&block, "\n" BLOCK_END "\n");

    buffer_append(text, block.data, block.size);
    environment->exists = true;
    if (block.overflowed || text->overflowed)
        status = fail(error, STATUS_TOO_LARGE, ".env would be larger than 1 MiB");
    buffer_free(&block);
    return status;
}
