/* A search is a list of probes, one for each scope and key, in order of preference. They all go to
 * the database as one query, which stops at the first probe that finds an entry. */
#include "catalog/match.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tools.h"
#include "catalog/partition.h"
#include "catalog/rows.h"

#include <stdlib.h>

enum {
    GENERATIONS_PER_REPOSITORY = 1024,
    FIRST_REACH = 128,
    REACH_GROWTH = 16,
    BRIEF_PROBES = 16,
    LISTING_SCAN_ROWS = 1000,
    LISTING_ROWS = 20,
};

/* One probe: a key ($2, whose range ends at $3) on a partition ($1). A miss is one index seek.
 *
 * One index gives the keys under a prefix and another gives commit order; neither gives both. So
 * the probe reads a stretch of the key range, and is done if that is all of it; else it walks a
 * stretch of the partition from the newest entry down. If both run out it returns a row with no
 * location, and is run again with a longer reach ($5). The cost is thus in proportion to the lesser
 * of the entries under the prefix and the entries newer than the answer. */
#define IN_KEY_RANGE "FROM cached_entries WHERE shelf = $1 AND key >= $2 AND key < $3 ORDER BY key"
#define PROBE                                                                                  \
    "SELECT " LOCATION_COLUMNS ", CAST($4 AS BIGINT),"                                         \
    "  CASE WHEN number = lowest.location THEN lowest.key"                                     \
    "  ELSE (SELECT key FROM cached_entries WHERE location = number) END, 1 AS is_found"       \
    " FROM (SELECT key, location " IN_KEY_RANGE " LIMIT 1) AS lowest"                          \
    " LEFT JOIN cached_locations ON number = CASE WHEN lowest.key = $2 THEN lowest.location"   \
    "  ELSE coalesce("                                                                         \
    "   (SELECT CASE WHEN count(*) < $5 THEN max(location) END"                                \
    "    FROM (SELECT location " IN_KEY_RANGE " LIMIT $5) AS by_key),"                         \
    "   (SELECT location"                                                                      \
    "    FROM (SELECT location, key FROM cached_entries WHERE shelf >= $1 AND shelf <= $1"     \
    "     AND length(shelf) > 0 ORDER BY shelf DESC, location DESC LIMIT $5 * 8) AS by_commit" \
    "    WHERE key >= $2 AND key < $3 LIMIT 1)) END"

static const char probe_sql[] = PROBE;
/* Adds the generation that $6 names. The last probe ($4 = $7) gives a row even if it finds none. */
static const char probe_and_generation_sql[] =
    "SELECT probe.*, (SELECT generation FROM cached_generations WHERE name = $6)"
    " FROM (SELECT 1) AS one LEFT JOIN (" PROBE ") AS probe ON TRUE"
    " WHERE probe.is_found = 1 OR $4 = $7";

enum {
    PROBE_WIDTH = 5,
    GENERATION_PROBE_WIDTH = 7,
};

enum {
    COLUMN_PROBE = LOCATION_COLUMN_COUNT,
    COLUMN_KEY,
    COLUMN_FOUND,
    COLUMN_GENERATION,
};

struct matching {
    const struct search *search;
    struct match *match;
    int64_t *generation; /* NULL if it is not wanted */
    struct generation_name generation_name;
    struct partition partitions[JOB_MAX_SCOPES];
    struct bytes range_ends[LOOKUP_MAX_KEYS];
    bool is_found; /* some entry matches, though the reach may be too short to tell which */
};

static void set_probe_arguments(const struct matching *matching, int64_t reach,
                                const struct query *query, struct value *probes)
{
    size_t key_count = matching->search->key_count;
    for (size_t index = 0; index < query->set_count; index++) {
        struct bytes end = matching->range_ends[index % key_count];
        const struct value probe[GENERATION_PROBE_WIDTH] = {
            BYTES(BYTES_OF(matching->partitions[index / key_count])),
            BYTES(((struct bytes){end.data, end.size - 1})),
            BYTES(end),
            INTEGER(index),
            INTEGER(reach),
            TEXT(matching->generation_name.text),
            INTEGER(query->set_count - 1),
        };
        memcpy(&probes[index * query->width], probe, query->width * sizeof *probe);
    }
}

static void read_probe(struct session *session, void *context)
{
    struct matching *matching = context;
    struct match *match = matching->match;

    if (matching->generation)
        *matching->generation = sql_integer(session, COLUMN_GENERATION);
    matching->is_found = sql_integer(session, COLUMN_FOUND);
    if (!matching->is_found)
        return;
    size_t probe = (size_t)sql_integer(session, COLUMN_PROBE);
    match->location = sql_location(session);
    match->scope_index = probe / matching->search->key_count;
    match->key_index = probe % matching->search->key_count;
    sql_text(session, COLUMN_KEY, match->key, sizeof match->key);
}

static enum status run_probes(struct catalog *catalog, struct matching *matching,
                              struct error *error)
{
    size_t count = matching->search->scope_count * matching->search->key_count;
    size_t width = matching->generation ? GENERATION_PROBE_WIDTH : PROBE_WIDTH;
    struct value *probes = reallocate(NULL, count * width, sizeof *probes);
    struct finding finding = {{matching->generation ? probe_and_generation_sql : probe_sql,
                               QUERY_FIRST, probes, width, count},
                              read_probe,
                              matching,
                              .is_brief = count <= BRIEF_PROBES};
    enum status status = STATUS_OK;
    bool is_settled = false;

    for (int64_t reach = FIRST_REACH; !is_settled && reach < INT32_MAX; reach *= REACH_GROWTH) {
        set_probe_arguments(matching, reach, &finding.query, probes);
        matching->is_found = false;
        status = catalog_find(catalog, &finding, error);
        is_settled = !matching->is_found || matching->match->location.number != 0;
        finding.is_brief = false;
    }
    free(probes);
    if (status == STATUS_OK && !(matching->is_found && is_settled))
        return fail(error, STATUS_ABSENT, "no entry matches");
    return status;
}

enum status catalog_match_dated(struct catalog *catalog, const struct search *search,
                                struct match *match, int64_t *generation, struct error *error)
{
    REQUIRE(search->scope_count > 0 && search->scope_count <= JOB_MAX_SCOPES);
    REQUIRE(search->key_count > 0 && search->key_count <= LOOKUP_MAX_KEYS);
    struct matching matching = {.search = search, .match = match};

    matching.generation = generation;
    if (generation)
        matching.generation_name = generation_name_of(search->repository, search->version);
    for (size_t scope = 0; scope < search->scope_count; scope++)
        matching.partitions[scope] =
            partition_of(search->repository, search->scopes[scope], search->version);

    struct buffer ends = buffer_with_limit(SIZE_MAX);
    for (size_t key = 0; key < search->key_count; key++)
        key_range_end(search->keys[key], &ends);
    const char *end = ends.data;
    for (size_t key = 0; key < search->key_count; key++) {
        matching.range_ends[key] = (struct bytes){end, strlen(search->keys[key]) + 1};
        end += matching.range_ends[key].size;
    }

    enum status status = run_probes(catalog, &matching, error);
    buffer_free(&ends);
    return status;
}

enum status catalog_match(struct catalog *catalog, const struct search *search, struct match *match,
                          struct error *error)
{
    return catalog_match_dated(catalog, search, match, NULL, error);
}

struct generation_name generation_name_of(const char *repository, const char *version)
{
    struct digest digest = sha256(bytes_of_text(version));
    struct generation_name name;
    text_format(name.text, sizeof name.text, "%d:%s",
                (digest.bytes[0] << 8 | digest.bytes[1]) % GENERATIONS_PER_REPOSITORY, repository);
    return name;
}

void generation_raise(struct session *session, const char *repository, const char *version)
{
    /* At least the time in microseconds, so that a restored database repeats no value. */
    struct generation_name name = generation_name_of(repository, version);
    sql_write(
        session,
        "INSERT INTO cached_generations VALUES ($1, {now} * 1000) ON CONFLICT (name) DO UPDATE"
        " SET generation = {greatest}(cached_generations.generation + 1, excluded.generation)",
        TEXT(name.text));
}

enum status catalog_generation(struct catalog *catalog, const struct generation_name *name,
                               int64_t *generation, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_READ, generation, error,
        "SELECT coalesce((SELECT generation FROM cached_generations WHERE name = $1), 0)",
        TEXT(name->text));
}

bool search_reads(const struct search *search, const char *scope)
{
    for (size_t index = 0; index < search->scope_count; index++)
        if (strcmp(search->scopes[index], scope) == 0)
            return true;
    return search->scope_count == 0;
}

struct listing {
    const struct search *search;
    entry_visitor *visit;
    void *context;
};

/* No entry is visited twice, since this runs again only if its query gave no rows at all. */
static enum status list_by_prefix(struct session *session, void *context)
{
    const struct listing *listing = context;
    const struct search *search = listing->search;
    char space[KEY_MAX_BYTES + 2];
    struct buffer range_end = buffer_over(space, sizeof space);

    key_range_end(search->keys[0], &range_end);
    sql_run(session,
            "SELECT key, version, scope,"
            "  (SELECT created_at FROM cached_locations WHERE number = location)"
            " FROM cached_entries WHERE repository = $1 AND key >= $2 AND key < $3"
            " ORDER BY key LIMIT $4",
            TEXT(search->repository), BYTES(bytes_of_text(search->keys[0])),
            BYTES(buffer_bytes(&range_end)), INTEGER(LISTING_SCAN_ROWS));
    for (size_t shown = 0; shown < LISTING_ROWS && sql_next(session);) {
        char key[KEY_MAX_BYTES + 1];
        char version[VERSION_MAX_BYTES + 1];
        char scope[SCOPE_MAX_BYTES + 1];
        sql_text(session, 0, key, sizeof key);
        sql_text(session, 1, version, sizeof version);
        sql_text(session, 2, scope, sizeof scope);
        if (search_reads(search, scope) && !is_tool_version(version)) {
            listing->visit(listing->context, key, version, scope, sql_integer(session, 3));
            shown++;
        }
    }
    return STATUS_OK;
}

enum status catalog_list_by_prefix(struct catalog *catalog, const struct search *search,
                                   entry_visitor *visit, void *context, struct error *error)
{
    return catalog_run(catalog, WORK_READ, list_by_prefix,
                       &(struct listing){search, visit, context}, error);
}
