#include "base/xml.h"

#include "base/limits.h"

#include <ctype.h>
#include <expat.h>
#include <sys/param.h>

enum {
    PATH_MAX_BYTES = 512,
    TEXT_MAX_BYTES = 64 * KIB,
    /* expat holds a whole tag, and keeps the name of every attribute, at many times their size. */
    PIECE_BYTES = 64 * KIB,
    MAX_ATTRIBUTES = 10000,
};

struct reading {
    XML_Parser parser;
    xml_visitor *visit;
    void *context;
    struct error *error;
    enum status status; /* expat may call on for a while after it is stopped */
    struct buffer path; /* each element after a slash */
    struct buffer text;
    size_t attribute_count;
};

static void stop_unless_ok(struct reading *reading, enum status status)
{
    if (status != STATUS_OK) {
        reading->status = status;
        XML_StopParser(reading->parser, XML_FALSE);
    }
}

static void refuse(struct reading *reading, const char *reason)
{
    if (reading->status == STATUS_OK)
        stop_unless_ok(reading, fail(reading->error, STATUS_INVALID, "the XML %s", reason));
}

static void open_element(void *context, const char *name, const char **attributes)
{
    struct reading *reading = context;
    for (; *attributes; attributes += 2)
        reading->attribute_count++;
    if (reading->attribute_count > MAX_ATTRIBUTES)
        refuse(reading, "has too many attributes");
    buffer_append_text(&reading->path, "/");
    buffer_append_text(&reading->path, name);
    buffer_clear(&reading->text);
    if (reading->path.overflowed)
        refuse(reading, "is nested too deeply");
}

static void close_element(void *context, const char *name)
{
    struct reading *reading = context;
    if (reading->status != STATUS_OK)
        return;
    stop_unless_ok(reading, reading->visit(reading->context, reading->path.data + 1,
                                           buffer_text(&reading->text), reading->error));
    reading->path.size -= strlen(name) + 1;
    reading->path.data[reading->path.size] = '\0';
    buffer_clear(&reading->text);
}

static void add_text(void *context, const char *text, int size)
{
    struct reading *reading = context;
    buffer_append(&reading->text, text, (size_t)size);
    if (reading->text.overflowed)
        refuse(reading, "has an element whose text is too long");
}

static void refuse_doctype(void *context, const char *name, const char *system_id,
                           const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    refuse(context, "has a DOCTYPE");
}

static void parse_in_pieces(struct reading *reading, const char *data, size_t size)
{
    XML_Parser parser = reading->parser;
    size_t fed = 0;
    do {
        size_t piece = MIN(size - fed, PIECE_BYTES);
        enum XML_Status result = XML_Parse(parser, data + fed, (int)piece, fed + piece == size);
        fed += piece;
        if (result != XML_STATUS_OK && reading->status == STATUS_OK)
            reading->status = fail(reading->error, STATUS_INVALID, "the XML is malformed: %s",
                                   XML_ErrorString(XML_GetErrorCode(parser)));
        if (fed < size && (XML_Index)fed - XML_GetCurrentByteIndex(parser) > PIECE_BYTES)
            refuse(reading, "has a tag that is too long");
    } while (reading->status == STATUS_OK && fed < size);
}

enum status xml_read(struct bytes document, xml_visitor *visit, void *context, struct error *error)
{
    const char *data = document.data;
    size_t size = document.size;
    for (; size > 0 && isspace((unsigned char)*data); size--)
        data++;

    struct reading reading = {
        .parser = XML_ParserCreate(NULL),
        .visit = visit,
        .context = context,
        .error = error,
        .path = buffer_with_limit(PATH_MAX_BYTES),
        .text = buffer_with_limit(TEXT_MAX_BYTES),
    };
    REQUIRE(reading.parser);
    XML_SetUserData(reading.parser, &reading);
    XML_SetElementHandler(reading.parser, open_element, close_element);
    XML_SetCharacterDataHandler(reading.parser, add_text);
    XML_SetStartDoctypeDeclHandler(reading.parser, refuse_doctype);
    parse_in_pieces(&reading, data, size);
    XML_ParserFree(reading.parser);
    buffer_free(&reading.path);
    buffer_free(&reading.text);
    return reading.status;
}
