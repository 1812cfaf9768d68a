/* Every setting, declared once. The struct, the parser, --help, the start-up summary and
 * docs/configuration.md all come from this table.
 *
 * A setting is an environment variable and a kebab-case flag, which wins. An empty value is unset.
 * A SECRET may instead be read from the file that NAME_FILE names. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

/* SETTING(group, NAME, field, kind, .help = ..., other members of struct setting).
 * The rows of one group stay together. */
// clang-format off
#define SETTINGS(SETTING) \
    SETTING("Server", HOST, host, TEXT, .preset = "127.0.0.1", .help = "Address to listen on. 0.0.0.0 is every IPv4 address, and :: every address.") \
    SETTING("Server", PORT, port, COUNT, .preset = "3000", .most = 65535, .help = "Port to listen on. With 0 the kernel picks one.") \
    SETTING("Server", API_BASE_URL, api_base_url, URL, .otherwise = "from the request", .help = "Address at which clients reach the server, for upload and download URLs.") \
    SETTING("Server", DATA_DIR, data_dir, TEXT, .preset = ".data", .help = "Folder for the server's data.") \
    SETTING("Server", TLS_CERT_FILE, tls_cert_file, TEXT, .help = "PEM certificate chain. With it the server speaks only HTTPS.") \
    SETTING("Server", TLS_KEY_FILE, tls_key_file, TEXT, .help = "PEM private key of that certificate.") \
    SETTING("Server", MAX_CONNECTIONS, max_connections, COUNT, .least = 1, .most = 1000000, .otherwise = "8192, or what the cgroup's limits hold", .help = "Most connections to keep open at once.") \
    SETTING("Server", SHUTDOWN_DELAY_SECONDS, shutdown_delay_seconds, COUNT, .preset = "0", .most = 3600, .help = "How long to go on serving after SIGTERM, so that a load balancer can move on.") \
    SETTING("Server", SHUTDOWN_TIMEOUT_SECONDS, shutdown_timeout_seconds, COUNT, .preset = "25", .most = 86400, .help = "How long running requests then have to finish. The process ends within 5 seconds more.") \
    SETTING("Server", DEFAULT_ACTIONS_RESULTS_URL, default_actions_results_url, URL, .preset = "https://results-receiver.actions.githubusercontent.com", .help = "Where to forward calls that are not about the cache, such as artifacts.") \
    SETTING("Server", LOG_FORMAT, log_format, CHOICE, .choices = "text, json", .preset = "text", .help = "Form of the log, which goes to standard error.") \
    SETTING("Server", DEBUG, debug, PRESENCE, .help = "Any value but a word for off, such as false or 0, turns on debug logs.") \
    SETTING("Server", RECORD_LOOKUPS, record_lookups, FLAG, .preset = "true", .help = "Record recent lookups, with the reason for each miss.") \
    \
    SETTING("Access", ALLOWED_REPOSITORIES, allowed_repositories, TEXT, .help = "Whose jobs may use the cache, separated by commas: owner/*, owner/name, a repository id, CLAIM=VALUE, * or none. Needed to listen beyond loopback.") \
    SETTING("Access", GITHUB_API_URL, github_api_url, URL, .preset = GITHUB_API, .help = "GitHub's API, which gives the ids for names. The default is used only with github.com's issuer.") \
    SETTING("Access", GITHUB_API_TOKEN, github_api_token, SECRET, .help = "A token that can read the names of your private repositories.") \
    SETTING("Access", GITHUB_WEBHOOK_SECRET, github_webhook_secret, SECRET, .help = "Turns on the webhook that reports closed pull requests and deleted branches.") \
    SETTING("Access", ACTIONS_TOKEN_ISSUER, actions_token_issuer, TEXT, .preset = GITHUB_ISSUER, .help = "Who signs jobs' tokens.") \
    SETTING("Access", ACTIONS_TOKEN_JWKS_URL, actions_token_jwks_url, URL, .is_whole_url = true, .otherwise = "by discovery, else <issuer>/.well-known/jwks", .help = "Address of the issuer's key set.") \
    SETTING("Access", ACTIONS_TOKEN_AUDIENCE, actions_token_audience, TEXT, .otherwise = "not checked", .help = "Accepted audiences of jobs' tokens, separated by commas.") \
    SETTING("Access", RUNNER_CACHE_SECRET, runner_cache_secret, SECRET, .help = "Admits the jobs of the Forgejo and Gitea runners that have this secret.") \
    SETTING("Access", SKIP_TOKEN_VALIDATION, skip_token_validation, FLAG, .preset = "false", .help = "Believe any token, so that anyone who reaches the server can use it.") \
    SETTING("Access", MANAGEMENT_API_KEY, management_api_key, SECRET, .otherwise = "generated, in DATA_DIR/management.key", .help = "Key of the dashboard and the management API.") \
    SETTING("Access", READ_ONLY_API_KEY, read_only_api_key, SECRET, .help = "A second key, which can change nothing.") \
    SETTING("Access", READ_ONLY_API_KEY_REPOSITORIES, read_only_api_key_repositories, TEXT, .otherwise = "all", .help = "The repositories that this key sees, written as in ALLOWED_REPOSITORIES.") \
    SETTING("Access", SOURCE_MANAGEMENT_API_KEY, source_management_api_key, SECRET, .help = "Management key of the server that the copy subcommand reads from.") \
    SETTING("Access", MANAGEMENT_PORT, management_port, COUNT, .least = 1, .most = 65535, .otherwise = "PORT", .help = "A separate port for the dashboard, the management API and metrics.") \
    \
    SETTING("Retention", CACHE_MAX_SIZE_BYTES, cache_max_size_bytes, SIZE, .least = 1, .otherwise = "a share of the volume; on a bucket, none", .help = "The Storage Budget: the total size of the entries to keep.") \
    SETTING("Retention", CACHE_FILESYSTEM_MAX_USAGE_PERCENT, cache_filesystem_max_usage_percent, FRACTION, .preset = "90", .least = 1, .most = 100, .help = "The Storage Budget as a share of the volume, if no size is given.") \
    SETTING("Retention", CACHE_REPOSITORY_MAX_SIZE_BYTES, cache_repository_max_size_bytes, SIZE, .least = 1, .help = "A budget for each repository.") \
    SETTING("Retention", RULES_FILE, rules_file, TEXT, .help = "A YAML file of rules for admission, budgets and retention.") \
    SETTING("Retention", CACHE_CLEANUP_OLDER_THAN_DAYS, cache_cleanup_older_than_days, FRACTION, .preset = "90", .most = 100000, .help = "Entries expire after going unused for this long. 0 keeps them.") \
    SETTING("Retention", ORPHANED_STORAGE_GRACE_PERIOD_HOURS, orphaned_storage_grace_period_hours, FRACTION, .preset = "24", .least = 1, .most = 1000000, .help = "How long to keep stored data that the database does not know.") \
    SETTING("Retention", VERIFY_INTERVAL_HOURS, verify_interval_hours, FRACTION, .preset = "24", .most = 1000000, .help = "Time between background checks of a filesystem store for damage. 0 runs none.") \
    SETTING("Retention", DISABLE_CLEANUP_JOBS, disable_cleanup_jobs, FLAG, .preset = "false", .help = "Run no expiry, retention, sweeps or background verification on this replica. Eviction still runs.") \
    SETTING("Retention", ALLOW_OVERWRITE, allow_overwrite, FLAG, .preset = "false", .help = "Let a save replace the entry that has its key.") \
    \
    SETTING("Storage", STORAGE_DRIVER, storage_driver, CHOICE, .choices = "filesystem, s3, gcs, azblob", .preset = "filesystem", .help = "Where entries' bytes are kept.") \
    SETTING("Storage", STORAGE_FILESYSTEM_PATH, storage_filesystem_path, TEXT, .otherwise = "DATA_DIR/storage", .help = "Root folder of the filesystem store.") \
    SETTING("Storage", STORAGE_ADOPT, storage_adopt, FLAG, .preset = "false", .help = "Start on a store that is not this database's. What the two do not share is lost.") \
    SETTING("Storage", MAX_CONCURRENT_MERGES, max_concurrent_merges, COUNT, .preset = "2", .least = 1, .most = 64, .help = "Most saves whose blocks one replica joins at once.") \
    \
    SETTING("Buckets", STORAGE_PREFIX, storage_prefix, TEXT, .preset = "gh-actions-cache/", .help = "Start of every object's name.") \
    SETTING("Buckets", LOCAL_CACHE_MAX_SIZE_BYTES, local_cache_max_size_bytes, SIZE, .preset = "10GiB", .help = "Local disk for copies of what is in the bucket. 0 keeps none.") \
    SETTING("Buckets", SPOOL_MAX_SIZE_BYTES, spool_max_size_bytes, SIZE, .preset = "8GiB", .least = 1, .help = "Local disk for uploads on their way to the bucket. No single block may be larger.") \
    SETTING("Buckets", ENABLE_DIRECT_DOWNLOADS, enable_direct_downloads, FLAG, .preset = "false", .help = "Let clients download straight from the bucket.") \
    SETTING("Buckets", DIRECT_DOWNLOAD_URL_TTL_SECONDS, direct_download_url_ttl_seconds, COUNT, .preset = "3600", .least = 1, .most = 604800, .help = "How long an entry's bytes are kept for such a download.") \
    SETTING("Buckets", DIRECT_DOWNLOAD_ENDPOINT, direct_download_endpoint, URL, .otherwise = "the one that the server uses", .help = "Address at which runners reach the bucket's service.") \
    \
    SETTING("S3", STORAGE_S3_BUCKET, storage_s3_bucket, TEXT, .help = "Name of the bucket.") \
    SETTING("S3", STORAGE_S3_ADDRESSING, storage_s3_addressing, CHOICE, .choices = "auto, path, virtual", .preset = "auto", .help = "Whether the bucket's name goes in the path or the host name. auto uses the host name only at Amazon.") \
    SETTING("S3", AWS_REGION, aws_region, TEXT, .preset = "us-east-1", .help = "Region of the bucket.") \
    SETTING("S3", AWS_DEFAULT_REGION, aws_default_region, TEXT, .help = "The region, if AWS_REGION is unset.") \
    SETTING("S3", AWS_ENDPOINT_URL, aws_endpoint_url, URL, .otherwise = "Amazon's", .help = "Address of another S3 service, such as MinIO.") \
    SETTING("S3", AWS_ENDPOINT_URL_S3, aws_endpoint_url_s3, URL, .otherwise = "AWS_ENDPOINT_URL", .help = "The same, for S3 alone.") \
    \
    SETTING("S3 credentials", AWS_ACCESS_KEY_ID, aws_access_key_id, SECRET, .help = "Access key.") \
    SETTING("S3 credentials", AWS_SECRET_ACCESS_KEY, aws_secret_access_key, SECRET, .help = "Secret of that access key.") \
    SETTING("S3 credentials", AWS_SESSION_TOKEN, aws_session_token, SECRET, .help = "Session token, if the access key is a temporary one.") \
    SETTING("S3 credentials", AWS_WEB_IDENTITY_TOKEN_FILE, aws_web_identity_token_file, TEXT, .help = "File with a token for assuming a role, as on EKS.") \
    SETTING("S3 credentials", AWS_ROLE_ARN, aws_role_arn, TEXT, .help = "That role.") \
    SETTING("S3 credentials", AWS_ROLE_SESSION_NAME, aws_role_session_name, TEXT, .preset = "actions-cached", .help = "Name under which the role is assumed.") \
    SETTING("S3 credentials", AWS_ENDPOINT_URL_STS, aws_endpoint_url_sts, URL, .otherwise = "AWS_ENDPOINT_URL, else Amazon's", .help = "Address of STS.") \
    SETTING("S3 credentials", AWS_PROFILE, aws_profile, TEXT, .otherwise = "default", .help = "Profile to take keys from, in the next two files.") \
    SETTING("S3 credentials", AWS_SHARED_CREDENTIALS_FILE, aws_shared_credentials_file, TEXT, .otherwise = "~/.aws/credentials", .help = "The shared credentials file.") \
    SETTING("S3 credentials", AWS_CONFIG_FILE, aws_config_file, TEXT, .otherwise = "~/.aws/config", .help = "The shared config file.") \
    SETTING("S3 credentials", AWS_CONTAINER_CREDENTIALS_RELATIVE_URI, aws_container_credentials_relative_uri, SECRET, .help = "Set by ECS.") \
    SETTING("S3 credentials", AWS_CONTAINER_CREDENTIALS_FULL_URI, aws_container_credentials_full_uri, SECRET, .help = "Address of an agent that gives keys. EKS Pod Identity sets it.") \
    SETTING("S3 credentials", AWS_CONTAINER_AUTHORIZATION_TOKEN, aws_container_authorization_token, SECRET, .help = "Token to show to that agent.") \
    SETTING("S3 credentials", AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, aws_container_authorization_token_file, TEXT, .help = "File with that token.") \
    SETTING("S3 credentials", AWS_EC2_METADATA_DISABLED, aws_ec2_metadata_disabled, FLAG, .preset = "false", .help = "Never ask the EC2 instance metadata service for keys.") \
    SETTING("S3 credentials", AWS_EC2_METADATA_SERVICE_ENDPOINT, aws_ec2_metadata_service_endpoint, URL, .preset = "http://169.254.169.254", .help = "Address of that service.") \
    \
    SETTING("Google Cloud Storage", STORAGE_GCS_BUCKET, storage_gcs_bucket, TEXT, .help = "Name of the bucket.") \
    SETTING("Google Cloud Storage", STORAGE_GCS_SERVICE_ACCOUNT_KEY, storage_gcs_service_account_key, TEXT, .help = "Path of a service account's JSON key.") \
    SETTING("Google Cloud Storage", STORAGE_GCS_ENDPOINT, storage_gcs_endpoint, URL, .otherwise = "Google's", .help = "Address of the service.") \
    SETTING("Google Cloud Storage", GOOGLE_APPLICATION_CREDENTIALS, google_application_credentials, TEXT, .help = "Path of the key, if STORAGE_GCS_SERVICE_ACCOUNT_KEY is unset.") \
    SETTING("Google Cloud Storage", GCE_METADATA_HOST, gce_metadata_host, TEXT, .preset = "metadata.google.internal", .help = "Gives tokens when there is no key. With an endpoint that is not Google's, it is asked only if set.") \
    SETTING("Google Cloud Storage", STORAGE_GCS_IAM_ENDPOINT, storage_gcs_iam_endpoint, URL, .preset = "https://iamcredentials.googleapis.com", .help = "Signs direct download URLs when there is no key.") \
    \
    SETTING("Azure Blob Storage", STORAGE_AZBLOB_CONTAINER, storage_azblob_container, TEXT, .help = "Name of the container.") \
    SETTING("Azure Blob Storage", STORAGE_AZBLOB_CONNECTION_STRING, storage_azblob_connection_string, SECRET, .help = "A connection string, with an account key or a SAS.") \
    SETTING("Azure Blob Storage", STORAGE_AZBLOB_ACCOUNT, storage_azblob_account, TEXT, .help = "Name of the storage account, if there is no connection string.") \
    SETTING("Azure Blob Storage", STORAGE_AZBLOB_ENDPOINT, storage_azblob_endpoint, URL, .otherwise = "the connection string's, else the account's at Azure", .help = "Address of the account's blob service.") \
    SETTING("Azure Blob Storage", AZURE_TENANT_ID, azure_tenant_id, TEXT, .help = "Tenant of the application.") \
    SETTING("Azure Blob Storage", AZURE_CLIENT_ID, azure_client_id, TEXT, .help = "The application, or a user-assigned managed identity.") \
    SETTING("Azure Blob Storage", AZURE_CLIENT_SECRET, azure_client_secret, SECRET, .help = "Secret of that application.") \
    SETTING("Azure Blob Storage", AZURE_FEDERATED_TOKEN_FILE, azure_federated_token_file, TEXT, .help = "Set by AKS workload identity.") \
    SETTING("Azure Blob Storage", AZURE_AUTHORITY_HOST, azure_authority_host, URL, .preset = "https://login.microsoftonline.com", .help = "Address of Entra.") \
    SETTING("Azure Blob Storage", IDENTITY_ENDPOINT, identity_endpoint, URL, .is_whole_url = true, .help = "Set by App Service and Container Apps, for a managed identity.") \
    SETTING("Azure Blob Storage", IDENTITY_HEADER, identity_header, SECRET, .help = "Set with IDENTITY_ENDPOINT.") \
    SETTING("Azure Blob Storage", AZURE_POD_IDENTITY_AUTHORITY_HOST, azure_pod_identity_authority_host, URL, .preset = "http://169.254.169.254", .help = "Address of a virtual machine's metadata service.") \
    \
    SETTING("Database", DB_DRIVER, db_driver, CHOICE, .choices = "sqlite, postgres", .preset = "sqlite", .help = "Where entries are listed. Several replicas need postgres.") \
    SETTING("Database", DB_SQLITE_PATH, db_sqlite_path, TEXT, .otherwise = "DATA_DIR/catalog.sqlite", .help = "The SQLite file, on a local disk.") \
    SETTING("Database", DB_PAYLOADS_MAX_SIZE_BYTES, db_payloads_max_size_bytes, SIZE, .otherwise = "a tenth of the free space; on Postgres, 1GiB", .help = "Room for small entries in the database. The rest go to the store.") \
    SETTING("Database", DB_POSTGRES_URL, db_postgres_url, SECRET, .help = "A libpq connection string. Give this or the next five settings.") \
    SETTING("Database", DB_POSTGRES_HOST, db_postgres_host, TEXT, .help = "Host of the Postgres server.") \
    SETTING("Database", DB_POSTGRES_PORT, db_postgres_port, COUNT, .least = 1, .most = 65535, .otherwise = "5432", .help = "Its port.") \
    SETTING("Database", DB_POSTGRES_DATABASE, db_postgres_database, TEXT, .help = "Name of the database.") \
    SETTING("Database", DB_POSTGRES_USER, db_postgres_user, TEXT, .help = "Role to connect as.") \
    SETTING("Database", DB_POSTGRES_PASSWORD, db_postgres_password, SECRET, .help = "Password of that role.") \
    SETTING("Database", DB_POSTGRES_POOL_SIZE, db_postgres_pool_size, COUNT, .preset = "10", .least = 2, .most = 1000, .help = "Most connections that one replica opens.") \
    SETTING("Database", DB_POSTGRES_TIMEOUT_SECONDS, db_postgres_timeout_seconds, COUNT, .preset = "5", .least = 1, .most = 3600, .help = "How long one statement may take.") \
    \
    SETTING("Valkey", VALKEY_URL, valkey_url, SECRET, .help = "A Valkey or Redis server, through which replicas share the answers to lookups.") \
    SETTING("Valkey", VALKEY_TIMEOUT_MS, valkey_timeout_ms, COUNT, .preset = "50", .least = 1, .most = 60000, .help = "How long to wait for a reply before doing without Valkey.") \
    SETTING("Valkey", L2_ENABLED, l2_enabled, FLAG, .preset = "true", .help = "With false, VALKEY_URL is ignored.")
// clang-format on

#define GITHUB_API "https://api.github.com"
#define GITHUB_ISSUER "https://token.actions.githubusercontent.com"

/* Each kind, and the type of its field. Unset is NULL, 0 or false. */
enum setting_kind {
    KIND_TEXT,
    KIND_SECRET,   /* never shown */
    KIND_URL,      /* http or https, kept without a final slash */
    KIND_CHOICE,   /* kept in lower case */
    KIND_FLAG,     /* true or false, yes or no, on or off, 1 or 0 */
    KIND_PRESENCE, /* false as a FLAG is, and true with any other value */
    KIND_COUNT,
    KIND_SIZE, /* a count of bytes, which may have a unit */
    KIND_FRACTION,
};
#define TYPE_OF_TEXT const char *
#define TYPE_OF_SECRET const char *
#define TYPE_OF_URL const char *
#define TYPE_OF_CHOICE const char *
#define TYPE_OF_FLAG bool
#define TYPE_OF_PRESENCE bool
#define TYPE_OF_COUNT int64_t
#define TYPE_OF_SIZE int64_t
#define TYPE_OF_FRACTION double

enum setting_id {
#define SETTING_IDENTIFIER(group, name, ...) SETTING_##name,
    SETTINGS(SETTING_IDENTIFIER)
#undef SETTING_IDENTIFIER
    SETTING_COUNT
};

struct setting {
    const char *group;
    const char *name;
    enum setting_kind kind;
    size_t offset;
    const char *help;
    const char *preset;    /* the default, parsed like any value */
    const char *otherwise; /* in words, what applies when there is no value */
    const char *choices;   /* separated by ", " */
    int64_t least;
    int64_t most;      /* 0 is no bound */
    bool is_whole_url; /* no path is added to it, so it keeps its final slash and its query */
};

extern const struct setting setting_table[SETTING_COUNT];

/* A test may assign to the fields directly. */
struct settings { // NOLINT(clang-analyzer-optin.performance.Padding): in the table's order
#define SETTING_FIELD(group, name, field, kind, ...) TYPE_OF_##kind field;
    SETTINGS(SETTING_FIELD)
#undef SETTING_FIELD
    /* Whether the user gave it: given[SETTING_PORT]. */
    bool given[SETTING_COUNT];
    char *owned[SETTING_COUNT];
};

/* Reads `environment` ("NAME=value") and `arguments`, which both end with NULL and may be NULL;
 * with neither it gives the defaults. Takes the flags that it knows out of `arguments`.
 *   STATUS_INVALID   a bad value
 *   STATUS_CONFLICT  values that do not go together
 * Free the settings whatever the result. */
MUST_CHECK enum status settings_load(struct settings *settings, const char *const *environment,
                                     char **arguments, struct error *error);
void settings_free(struct settings *settings);

/* Takes blanks and one pair of quotes off a value, in place. */
char *setting_unwrap(char *text);

/* Reads a size of 1 byte or more, as a setting would. */
MUST_CHECK enum status size_parse(const char *text, int64_t *bytes, struct error *error);

/* Parses one value as if the user had given it, and checks it against no other. */
MUST_CHECK enum status settings_set(struct settings *settings, enum setting_id id,
                                    const char *value, struct error *error);

/* Appends the value as a user would write it. A secret, and a password in a URL, are hidden. */
void settings_append_value(const struct settings *settings, enum setting_id id,
                           struct buffer *text);
/* Appends "--kebab-case". */
void setting_append_flag(const struct setting *setting, struct buffer *text);
