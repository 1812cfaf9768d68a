/* A failure is recognised by its words. libpq gives nothing else for a failed connection, and the
 * same errno may come from any layer. A message that is not recognised stays as it is. */
#include "cli/remedies.h"

#include "base/text.h"

#include <unistd.h>

#define BUCKET_ADDRESS_ADVICE \
    "Check AWS_ENDPOINT_URL, or your driver's endpoint. In a container, localhost is the container itself"

/* The first that matches is taken. A * stands for any text. */
static const struct remedy {
    const char *pattern;
    const char *advice;
} remedies[] = {
    {"cannot listen*in use", "Stop what uses that port, or change PORT or MANAGEMENT_PORT"},
    {"cannot listen*Permission denied",
     "Only root may use a port below 1024: choose a higher one, and map or proxy the low one to it"},
    {"cannot listen*Cannot assign*",
     "HOST must be an address of this machine or container, or 0.0.0.0 for all. The address that "
     "runners use goes in API_BASE_URL"},
    {"cannot listen*not supported*", "This host has no IPv6: set HOST=0.0.0.0"},

    {"postgres:*root certificate file*",
     "Put the path of your authority's certificate in sslrootcert, or use sslmode=verify-full, "
     "which trusts the system's"},
    {"postgres:*certificate verify failed*",
     "Add Postgres's authority to the system's bundle, or name its file in sslrootcert or "
     "SSL_CERT_FILE"},
    {"postgres:*does not match host name*", "Connect by a name that is in Postgres's certificate"},
    {"postgres:*does not support SSL*", "Turn on ssl in Postgres, or take sslmode out of the URL"},
    {"postgres:*password*",
     "Check the user and password in DB_POSTGRES_URL, or in DB_POSTGRES_USER "
     "and DB_POSTGRES_PASSWORD"},
    {"postgres:*role*does not exist*", "Make the role with createuser, or correct its name"},
    {"postgres:*database*does not exist*", "Make it with createdb --owner, or correct its name"},
    {"postgres:*pg_hba.conf*", "Let this host in, in pg_hba.conf; it may want sslmode=require"},
    {"postgres:*permission denied*",
     "The role makes its own tables: let it own the database, or GRANT CREATE ON SCHEMA public"},
    {"postgres:*read-only*", "Give the address of the primary, not of a standby"},
    {"postgres:*connection slots*", "Raise Postgres's max_connections, or close some"},
    {"postgres:*too many*", "Raise Postgres's max_connections, or close some"},
    {"postgres:*", "Check that Postgres runs, at the host and port in DB_POSTGRES_URL or "
                   "DB_POSTGRES_HOST. In a container, localhost is the container itself"},

    {"sqlite:*not a database", "DB_SQLITE_PATH names some other file: correct it"},
    {"sqlite:*malformed", "Move the damaged file away, and start empty with STORAGE_ADOPT=true"},
    {"sqlite:*disk is full", "Free some space on that volume, or enlarge it"},
    {"sqlite:*I/O error", "SQLite needs a sound local disk: move DB_SQLITE_PATH to one"},
    {"*newer release*", "Run that release again, or give this one an empty database and store"},

    {"*no credentials*", NULL}, /* it has its own, and may quote a failure to connect */
    {"*bucket*wrong version number*", "That endpoint speaks no TLS: start its URL with http://"},
    {"*bucket*SSL certificate*",
     "Name the endpoint's authority in SSL_CERT_FILE, and connect by a name that is in its certificate"},
    {"*bucket*Failed to connect*", BUCKET_ADDRESS_ADVICE},
    {"*bucket*Could not resolve*", BUCKET_ADDRESS_ADVICE},

    {"*Is a directory*",
     "Name a file. Docker makes a folder when the file that it should mount is missing on the host"},
    {"*cannot open*No such file*",
     "Give paths as the server sees them: in a container, mount them"},
    {"TLS_CERT_FILE*cannot use*",
     "Both must be PEM: the chain with the server's certificate first, and its key with no passphrase"},
    {"*make the folder*File exists", "A file is in the way: remove it, or correct DATA_DIR or the "
                                     "path. In a container, mount a folder there"},
    {"*Read-only file system*",
     "Mount a writable volume at DATA_DIR. Under systemd, list other folders in ReadWritePaths="},
    {"*Permission denied*", "Give it to the server's user with chown -R (in Kubernetes, fsGroup), "
                            "or set DATA_DIR or the path to a place that is theirs"},
    {"*No space left*", "Free some space on that volume, or enlarge it"},
};

void remedy_add(struct error *error)
{
    const struct remedy *remedy = remedies;
    const struct remedy *end = remedies + COUNT_OF(remedies);
    while (remedy < end && !text_matches(error->message, remedy->pattern))
        remedy++;
    if (strstr(error->message, "Permission denied"))
        error_describe(error, "%s (the server runs as %u:%u)", error->message, geteuid(),
                       getegid());
    if (remedy < end && remedy->advice)
        error_describe(error, "%s. %s", error->message, remedy->advice);
}
