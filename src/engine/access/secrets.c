/* A rotation changes the database, and each replica finds it there at its next check. */
#include "engine/secrets.h"

#include "base/files.h"
#include "base/text.h"
#include "catalog/secrets.h"
#include "engine/access/follow_secrets.h"
#include "engine/health/database_health.h"

#include <errno.h>
#include <unistd.h>

/* Two checks, so that one of them may be slow. */
#define REPLICAS_FOLLOW_MS (2 * DATABASE_CHECK_MS + SECOND_MS)

void management_key_path(const struct settings *settings, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/management.key", settings->data_dir);
}

/* Only subcommands read the file, so a DATA_DIR that cannot be written does not stop the server.
 * But nothing else shows a rotated key, so the write is tried until it works. */
static void write_key_file(struct engine *engine)
{
    struct secrets secrets = keyring_secrets(catalog_keyring(engine->catalog));
    bool is_new = strcmp(engine->published_key, secrets.management_key) != 0;
    if (!is_new && !engine->key_file_is_stale)
        return;
    text_copy(engine->published_key, sizeof engine->published_key, secrets.management_key);

    char path[PATH_MAX];
    char line[SECRET_TEXT_BYTES + 1];
    management_key_path(engine->settings, path);
    text_format(line, sizeof line, "%s\n", secrets.management_key);
    struct error error;
    engine->key_file_is_stale = folders_make(engine->settings->data_dir, &error) != STATUS_OK ||
                                file_replace(path, bytes_of_text(line), 0600, &error) != STATUS_OK;
    if (is_new && engine->key_file_is_stale) {
        log_event(engine->runtime->log, LOG_WARNING,
                  "cannot save the management key: set MANAGEMENT_API_KEY to manage this server",
                  LOG_TEXT("error", error.message));
    }
}

/* Whoever deletes the file means to be rid of the key. But where the database is not beside it, the
 * file is also missing in each new container, whose start must not change the others' key. */
static void answer_missing_file(struct engine *engine)
{
    struct log *log = engine->runtime->log;
    struct error error;
    if (catalog_is_shared(engine->catalog) || engine->settings->given[SETTING_DB_SQLITE_PATH]) {
        log_message(log, LOG_INFO,
                    "management.key was missing, and is written from the database with the same "
                    "key: to change the key, run `actions-cached rotate management-key`");
    } else if (engine_rotate_management_key(engine, &error) == STATUS_OK) {
        log_message(log, LOG_WARNING, "management.key was missing, so the key is a new one");
    } else {
        log_event(log, LOG_ERROR, "management.key was missing, but the key could not be changed",
                  LOG_TEXT("error", error.message));
    }
}

void engine_publish_management_key(struct engine *engine)
{
    char path[PATH_MAX];
    management_key_path(engine->settings, path);
    if (engine->settings->management_api_key) {
        unlink(path); /* it would hold a key that no longer works */
        return;
    }
    if (!catalog_installation(engine->catalog)->is_new && access(path, F_OK) != 0 &&
        errno == ENOENT)
        answer_missing_file(engine);
    write_key_file(engine);
}

enum status secrets_follow(struct engine *engine, struct error *error)
{
    enum status status = catalog_reload_secrets(engine->catalog, error);
    if (*engine->published_key)
        write_key_file(engine);
    return status;
}

bool engine_is_management_key(struct engine *engine, const char *key)
{
    const char *given = engine->settings->management_api_key;
    struct secrets secrets = keyring_secrets(catalog_keyring(engine->catalog));
    return secrets_equal(bytes_of_text(key), bytes_of_text(given ? given : secrets.management_key));
}

enum status engine_refresh_secrets(struct engine *engine, struct error *error)
{
    return engine_step(engine, TASK_CHECK_DATABASE, &(struct progress){0}, error);
}

enum status engine_rotate_management_key(struct engine *engine, struct error *error)
{
    if (engine->settings->management_api_key) {
        return fail(error, STATUS_CONFLICT,
                    "the key is set by MANAGEMENT_API_KEY: change that, and restart each replica");
    }
    enum status status = catalog_replace_management_key(engine->catalog, error);
    return status == STATUS_OK ? engine_refresh_secrets(engine, error) : status;
}

/* A job's next request may reach any replica, so all of them accept the new secret before one signs
 * with it. A rotation that is cut short leaves a spare secret that has signed nothing. */
enum status engine_rotate_signing_secret(struct engine *engine, int64_t grace_ms,
                                         struct error *error)
{
    char next[SECRET_TEXT_BYTES];
    enum status status = catalog_announce_secret(
        engine->catalog, grace_ms ? engine_now(engine) : INT64_MAX, next, error);
    if (status != STATUS_OK)
        return status;
    if (catalog_is_shared(engine->catalog))
        sleep_ms(REPLICAS_FOLLOW_MS);
    status = catalog_adopt_secret(engine->catalog, next,
                                  grace_ms ? engine_now(engine) + grace_ms : 0, error);
    return status == STATUS_OK ? engine_refresh_secrets(engine, error) : status;
}
