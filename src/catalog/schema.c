/* A released migration is never edited: a change is a new one at the end of the list.
 *
 * Times are milliseconds since the epoch. Table names start with cached_, so that they can share a
 * database with another cache server's. */
#include "catalog/schema.h"

#include "catalog/driver/sql.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    FIRST_FORMAT_WITH_CHECKSUMS = 3,
    /* Earlier releases write to cached_replicas every 5 seconds. */
    HEARTBEAT_SILENCE_MS = 10 * SECOND_MS,
    HEARTBEAT_POLL_MS = 250,
};

static const char *const storage_tables[] = {
    "CREATE TABLE cached_installation ("
    " id TEXT NOT NULL,"
    " signing_secret TEXT NOT NULL,"
    " management_key TEXT NOT NULL,"
    " token_epoch BIGINT NOT NULL DEFAULT 0,"
    " boot_id TEXT NOT NULL DEFAULT '',"
    " synced_through BIGINT NOT NULL DEFAULT 0)",

    "CREATE TABLE cached_replicas ("
    " id TEXT PRIMARY KEY,"
    " store TEXT NOT NULL,"
    " seen_at BIGINT NOT NULL) {clustered}",

    /* Running totals. A repository's row is also the lock that puts its commits in order. */
    "CREATE TABLE cached_repositories ("
    " id TEXT PRIMARY KEY,"
    " bytes BIGINT NOT NULL DEFAULT 0,"
    " entries BIGINT NOT NULL DEFAULT 0) {clustered}",

    "CREATE TABLE cached_generations ("
    " name TEXT PRIMARY KEY,"
    " generation BIGINT NOT NULL) {clustered}",

    /* `revision` counts changes. `extents` is the block list, once there is one. */
    "CREATE TABLE cached_uploads ("
    " id {bytes} PRIMARY KEY,"
    " active_at BIGINT NOT NULL,"
    " revision BIGINT NOT NULL DEFAULT 0,"
    " bytes BIGINT NOT NULL DEFAULT 0,"
    " block_count BIGINT NOT NULL DEFAULT 0,"
    " has_list BIGINT NOT NULL DEFAULT 0,"
    " shelf {bytes} NOT NULL,"
    " key {bytes} NOT NULL,"
    " repository TEXT NOT NULL,"
    " scope TEXT NOT NULL,"
    " version TEXT NOT NULL,"
    " job {bytes} NOT NULL,"
    " repository_name TEXT NOT NULL,"
    " run TEXT NOT NULL,"
    " workflow TEXT NOT NULL,"
    " actor TEXT NOT NULL,"
    " client TEXT NOT NULL,"
    " host TEXT NOT NULL,"
    " extents {bytes},"
    " UNIQUE (shelf, key)) {clustered}",

    "CREATE TABLE cached_blocks ("
    " upload {bytes} NOT NULL,"
    " name {bytes} NOT NULL,"
    " part BIGINT NOT NULL,"
    " size BIGINT NOT NULL,"
    " position BIGINT NOT NULL,"
    " revision BIGINT NOT NULL,"
    " PRIMARY KEY (upload, name)) {clustered}",

    /* `reap_at` is NULL while an entry points here; afterwards it is the end of the hold, or 0. */
    "CREATE TABLE cached_locations ("
    " number {serial_key},"
    " id {bytes} NOT NULL UNIQUE,"
    " size BIGINT NOT NULL,"
    " object BIGINT NOT NULL,"
    " created_at BIGINT NOT NULL,"
    " part_count BIGINT NOT NULL,"
    " merge_started_at BIGINT,"
    " merged_at BIGINT,"
    " parts_deleted_at BIGINT,"
    " reap_at BIGINT)",
    "CREATE INDEX cached_locations_to_reap ON cached_locations (reap_at) WHERE reap_at IS NOT NULL",

    /* A row for each location that has Parts to merge or to delete. */
    "CREATE TABLE cached_parts ("
    " location {integer_key},"
    " due_at BIGINT NOT NULL,"
    " extents {bytes} NOT NULL)",
    "CREATE INDEX cached_parts_by_due_time ON cached_parts (due_at)",

    "CREATE TABLE cached_entries ("
    " location {integer_key},"
    " shelf {bytes} NOT NULL,"
    " key {bytes} NOT NULL,"
    " repository TEXT NOT NULL,"
    " scope TEXT NOT NULL,"
    " version TEXT NOT NULL,"
    " job {bytes} NOT NULL,"
    " repository_name TEXT NOT NULL,"
    " run TEXT NOT NULL,"
    " workflow TEXT NOT NULL,"
    " actor TEXT NOT NULL,"
    " client TEXT NOT NULL)",
    "CREATE UNIQUE INDEX cached_entries_by_key ON cached_entries (shelf, key)",
    /* The condition always holds, and keeps the index for statements that repeat it. Postgres,
     * while it has no statistics, would as soon look for a key by reading its whole partition. */
    "CREATE INDEX cached_entries_by_commit ON cached_entries (shelf, location)"
    " WHERE length(shelf) > 0",
    "CREATE INDEX cached_entries_by_repository ON cached_entries (repository, key)",

    /* Apart from the wide rows, since hits rewrite it. It lasts as long as the location does. */
    "CREATE TABLE cached_accesses ("
    " location {integer_key},"
    " recency BIGINT NOT NULL,"
    " accessed_at BIGINT NOT NULL DEFAULT 0,"
    " hits BIGINT NOT NULL DEFAULT 0)",
    "CREATE INDEX cached_accesses_by_recency ON cached_accesses (recency, location)",

    "CREATE TABLE cached_leases ("
    " location BIGINT NOT NULL,"
    " id BIGINT NOT NULL,"
    " kind BIGINT NOT NULL,"
    " expires_at BIGINT NOT NULL,"
    " PRIMARY KEY (location, id)) {clustered}",
    NULL,
};

/* What operators ask about. Each table is bounded, and none decides anything. */
static const char *const journal_tables[] = {
    /* Runs rise as entries do, so a save adds to this index at its end. */
    "CREATE INDEX cached_entries_by_run ON cached_entries (run)",

    /* `refusal` is what the repository was last told, or empty if it was let in. */
    "CREATE TABLE cached_callers ("
    " id TEXT PRIMARY KEY,"
    " name TEXT NOT NULL,"
    " seen_at BIGINT NOT NULL,"
    " refusal TEXT NOT NULL) {clustered}",

    /* `keys` and `scopes` are lists, in which a NUL ends each item. */
    "CREATE TABLE cached_lookups ("
    " number {serial_key},"
    " asked_at BIGINT NOT NULL,"
    " outcome BIGINT NOT NULL,"
    " repository TEXT NOT NULL,"
    " key {bytes} NOT NULL,"
    " version TEXT NOT NULL,"
    " keys {bytes} NOT NULL,"
    " scopes {bytes} NOT NULL,"
    " run TEXT NOT NULL,"
    " workflow TEXT NOT NULL,"
    " client TEXT NOT NULL,"
    " summary TEXT NOT NULL)",
    "CREATE INDEX cached_lookups_by_repository ON cached_lookups (repository, number)",

    "CREATE TABLE cached_removals ("
    " number {serial_key},"
    " removed_at BIGINT NOT NULL,"
    " reason BIGINT NOT NULL,"
    " size BIGINT NOT NULL,"
    " repository TEXT NOT NULL,"
    " key {bytes} NOT NULL,"
    " version TEXT NOT NULL,"
    " scope TEXT NOT NULL)",
    "CREATE INDEX cached_removals_by_key ON cached_removals (repository, key, number DESC)",

    "CREATE TABLE cached_minutes ("
    " minute {integer_key},"
    " hits BIGINT NOT NULL,"
    " misses BIGINT NOT NULL,"
    " saves BIGINT NOT NULL,"
    " uploaded_bytes BIGINT NOT NULL,"
    " downloaded_bytes BIGINT NOT NULL)",
    NULL,
};

static const char *const format_3[] = {
    /* Who saved an entry, and whether it is a gzip archive of the toolkit's. */
    "ALTER TABLE cached_uploads ADD COLUMN runner TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_uploads ADD COLUMN gzip BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_entries ADD COLUMN runner TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_entries ADD COLUMN gzip BIGINT NOT NULL DEFAULT 0",

    "ALTER TABLE cached_blocks ADD COLUMN part_offset BIGINT NOT NULL DEFAULT 0",

    /* Payloads in the database (catalog/small_payloads.h), and the running total of their bytes. */
    "CREATE TABLE cached_small_payloads ("
    " number {serial_key},"
    " checksum {bytes} NOT NULL,"
    " bytes {bytes} NOT NULL)",
    "CREATE TABLE cached_small_totals ("
    " shard {integer_key},"
    " bytes BIGINT NOT NULL)",
    "ALTER TABLE cached_uploads ADD COLUMN small_block BIGINT NOT NULL DEFAULT 0",

    /* Runs of checksums (base/checksum.h), by their place in an Upload's Part and then in a
     * payload. No two of a payload overlap. What earlier formats stored starts with none. */
    "CREATE TABLE cached_part_checksums ("
    " upload {bytes} NOT NULL,"
    " part BIGINT NOT NULL,"
    " position BIGINT NOT NULL,"
    " size BIGINT NOT NULL,"
    " sums {bytes} NOT NULL,"
    " PRIMARY KEY (upload, part, position, size)) {clustered}",
    "CREATE TABLE cached_checksums ("
    " location BIGINT NOT NULL,"
    " position BIGINT NOT NULL,"
    " size BIGINT NOT NULL,"
    " sums {bytes} NOT NULL,"
    " PRIMARY KEY (location, position)) {clustered}",
    /* Where the background pass that verifies payloads goes on, and when. */
    "ALTER TABLE cached_installation ADD COLUMN verify_location BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_installation ADD COLUMN verify_position BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_installation ADD COLUMN verify_at BIGINT NOT NULL DEFAULT 0",

    /* How long a location that has lost its entry outlives its last Cache Access. */
    "ALTER TABLE cached_locations ADD COLUMN hold_ms BIGINT NOT NULL DEFAULT 600000",

    /* The store that the entries are in: the id in its marker, and where it was last seen. */
    "ALTER TABLE cached_installation ADD COLUMN store_id TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_installation ADD COLUMN store_address {bytes}",

    /* For listings by size and by hits. The conditions always hold, and keep Postgres from choosing
     * these indexes for a statement that does not repeat them. */
    "CREATE INDEX cached_locations_by_size ON cached_locations (size DESC, number) WHERE size >= 0",
    "CREATE INDEX cached_accesses_by_hits ON cached_accesses (hits DESC, location) WHERE hits >= 0",

    /* For explaining misses: the removal behind one, when a save began, and the revision at which
       the store failed it. */
    "ALTER TABLE cached_lookups ADD COLUMN removal BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_uploads ADD COLUMN started_at BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_uploads ADD COLUMN failed_revision BIGINT NOT NULL DEFAULT -1",
    "ALTER TABLE cached_entries ADD COLUMN started_at BIGINT NOT NULL DEFAULT 0",

    /* For listings by ref, and for ended refs. The condition keeps other statements off it too. */
    "CREATE INDEX cached_entries_by_scope ON cached_entries (scope {bytewise}, location)"
    " WHERE length(scope) > 0",

    /* As cached_minutes, for each repository. */
    "CREATE TABLE cached_hours ("
    " hour_number BIGINT NOT NULL,"
    " repository TEXT NOT NULL,"
    " hits BIGINT NOT NULL,"
    " misses BIGINT NOT NULL,"
    " saves BIGINT NOT NULL,"
    " uploaded_bytes BIGINT NOT NULL,"
    " downloaded_bytes BIGINT NOT NULL,"
    " PRIMARY KEY (hour_number, repository)) {clustered}",

    /* The id that "owner" or "owner/name" stands for at GitHub. */
    "CREATE TABLE cached_names ("
    " name TEXT PRIMARY KEY,"
    " id TEXT NOT NULL,"
    " confirmed_at BIGINT NOT NULL) {clustered}",
    "ALTER TABLE cached_callers ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_callers ADD COLUMN name_asked_at BIGINT NOT NULL DEFAULT 0",

    /* The tokens of Gitea's jobs (catalog/registrations.h). */
    "CREATE TABLE cached_registrations ("
    " token {bytes} PRIMARY KEY,"
    " repository TEXT NOT NULL,"
    " holders BIGINT NOT NULL,"
    " expires_at BIGINT NOT NULL) {clustered}",

    /* For the order of eviction. What earlier formats stored counts as the default branch's. */
    "ALTER TABLE cached_entries ADD COLUMN on_other_ref BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_repositories ADD COLUMN other_ref_bytes BIGINT NOT NULL DEFAULT 0",
    /* Dead entries (catalog/dead_entries.h). Their index alone gives their total size. */
    "ALTER TABLE cached_accesses ADD COLUMN died_at BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE cached_accesses ADD COLUMN dead_size BIGINT NOT NULL DEFAULT 0",
    "CREATE INDEX cached_accesses_dead ON cached_accesses (recency, location, dead_size)"
    " WHERE died_at > 0",
    "CREATE TABLE cached_restores ("
    " job {bytes} NOT NULL,"
    " shelf {bytes} NOT NULL,"
    " location BIGINT NOT NULL,"
    " restored_at BIGINT NOT NULL,"
    " PRIMARY KEY (job, shelf)) {clustered}",
    "CREATE INDEX cached_restores_by_time ON cached_restores (restored_at)",
    /* `marked_through` is the last location that was looked at, and NULL once all have been. */
    "CREATE TABLE cached_ended_refs ("
    " repository TEXT NOT NULL,"
    " scope TEXT NOT NULL,"
    " ended_at BIGINT NOT NULL,"
    " marked_through BIGINT,"
    " PRIMARY KEY (repository, scope)) {clustered}",

    /* What a build tool wants back with its payload. */
    "ALTER TABLE cached_uploads ADD COLUMN headers TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_entries ADD COLUMN headers TEXT NOT NULL DEFAULT ''",
    /* Bazel asks for a blob by its key, so the key lasts for as long as the location is held. */
    "CREATE TABLE cached_held_blobs ("
    " location {integer_key},"
    " repository TEXT NOT NULL,"
    " key {bytes} NOT NULL)",
    "CREATE INDEX cached_held_blobs_by_key ON cached_held_blobs (repository, key)",

    /* For rotating the signing secret (base/keyring.h). */
    "ALTER TABLE cached_installation ADD COLUMN spare_secret TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE cached_installation ADD COLUMN spare_until BIGINT NOT NULL DEFAULT 0",

    /* Time that does not count towards an entry's age (catalog/ages.h). */
    "ALTER TABLE cached_installation ADD COLUMN clock_read_at BIGINT NOT NULL DEFAULT 0",
    "CREATE TABLE cached_clock_gaps ("
    " started_at {integer_key},"
    " ended_at BIGINT NOT NULL)",

    /* Bytes that take space and are in no entry (catalog/overhead.h). */
    "CREATE TABLE cached_arrivals ("
    " upload {bytes} NOT NULL,"
    " writer BIGINT NOT NULL,"
    " bytes BIGINT NOT NULL,"
    " is_payload BIGINT NOT NULL,"
    " PRIMARY KEY (upload, writer)) {clustered}",
    "ALTER TABLE cached_locations ADD COLUMN held_for TEXT",
    /* Whether the server copied any of an Upload's bytes from another entry. */
    "ALTER TABLE cached_uploads ADD COLUMN has_copies BIGINT NOT NULL DEFAULT 0",
    /* For the hourly limit of engine/space/free_space.c, which a restart must not reset. */
    "ALTER TABLE cached_installation ADD COLUMN peak_usage BIGINT NOT NULL DEFAULT 0",

    /* Jobs' reports (catalog/job_reports.h). */
    "CREATE TABLE cached_job_totals ("
    " number {serial_key},"
    " job {bytes} NOT NULL,"
    " tool TEXT NOT NULL,"
    " hits BIGINT NOT NULL,"
    " misses BIGINT NOT NULL,"
    " saves BIGINT NOT NULL,"
    " hit_bytes BIGINT NOT NULL,"
    " saved_bytes BIGINT NOT NULL,"
    " UNIQUE (job, tool))",
    "CREATE TABLE cached_job_misses ("
    " number {serial_key},"
    " job {bytes} NOT NULL,"
    " tool TEXT NOT NULL,"
    " asked_at BIGINT NOT NULL,"
    " outcome BIGINT NOT NULL,"
    " key {bytes} NOT NULL,"
    " removal BIGINT NOT NULL,"
    " summary TEXT NOT NULL)",
    "CREATE INDEX cached_job_misses_by_job ON cached_job_misses (job, tool, asked_at)",
    NULL,
};

static const char *const *const migrations[] = {
    storage_tables,
    journal_tables,
    format_3,
};

static void run_once(struct session *session, const char *sql)
{
    sql_start(session, &(struct query){.sql = sql, .mode = QUERY_UNPREPARED, .set_count = 1});
}

static int64_t lock_and_read_format(struct session *session)
{
    run_once(session, "{lock_schema}");
    run_once(session, "CREATE TABLE IF NOT EXISTS cached_migrations (number BIGINT PRIMARY KEY)");
    run_once(session, "SELECT max(number) FROM cached_migrations");
    return sql_next(session) ? sql_integer(session, 0) : 0;
}

struct heartbeat {
    int64_t seen_at; /* 0 if there is none */
    int64_t age_ms;
};

/* Until the database is migrated, every replica that it has seen is of an earlier release. */
static enum status find_earlier_heartbeat(struct session *session, void *context)
{
    struct heartbeat *latest = context;
    *latest = (struct heartbeat){0};
    int64_t format = lock_and_read_format(session);
    if (format <= 0 || format >= FIRST_FORMAT_WITH_CHECKSUMS)
        return STATUS_OK;
    run_once(session, "SELECT max(seen_at), {now} - max(seen_at) FROM cached_replicas");
    if (sql_next(session))
        *latest = (struct heartbeat){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

/* A replica leaves its last heartbeat behind when it stops, so only a new one shows that it runs.
 */
enum status schema_refuse_earlier_replicas(struct catalog *catalog, struct error *error)
{
    struct heartbeat first = {0};
    enum status status =
        catalog_run(catalog, WORK_PATIENT_WRITE, find_earlier_heartbeat, &first, error);
    struct heartbeat latest = first;
    int64_t deadline = monotonic_ms() + HEARTBEAT_SILENCE_MS - MAX(first.age_ms, 0);
    while (status == STATUS_OK && latest.seen_at > 0 && monotonic_ms() < deadline) {
        sleep_ms(HEARTBEAT_POLL_MS);
        status = catalog_run(catalog, WORK_PATIENT_WRITE, find_earlier_heartbeat, &latest, error);
        if (status == STATUS_OK && latest.seen_at > first.seen_at)
            return fail(error, STATUS_CONFLICT,
                        "a replica of release 0.2.0 or earlier is running on this database, and "
                        "could not read what this release stores. Stop all of those replicas, "
                        "then start this one. Nothing was changed");
    }
    return status;
}

enum status schema_migrate(struct session *session)
{
    const int64_t known = COUNT_OF(migrations);
    int64_t applied = lock_and_read_format(session);
    if (applied < 0 || applied > known)
        return sql_fail(session, STATUS_CONFLICT,
                        "the database is from a newer release: its format is %" PRId64
                        ", and this release reads up to %" PRId64,
                        applied, known);

    for (; applied < known; applied++) {
        for (const char *const *statement = migrations[applied]; *statement; statement++)
            run_once(session, *statement);
        sql_run(session, "INSERT INTO cached_migrations VALUES ($1)", INTEGER(applied + 1));
    }
    return STATUS_OK;
}
