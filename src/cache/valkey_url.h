/* VALKEY_URL: (valkey|redis)[s]://[[user]:password@]host[:port][/database] */
#pragma once

#include "base/status.h"

#include <stdbool.h>

struct valkey_url {
    char host[256];
    int port;
    char user[256];      /* empty for the default user */
    char password[1024]; /* empty for none */
    int database;
    bool uses_tls;
};

/* STATUS_INVALID says what is wrong without quoting the text, which may hold a password. */
MUST_CHECK enum status valkey_url_parse(const char *text, struct valkey_url *url,
                                        struct error *error);
