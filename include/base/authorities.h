/* The certificate authorities that outgoing HTTPS trusts. libcurl would parse them again for every
 * connection, at several times the cost of its handshake, so we load them once, at the first. */
#pragma once

#include <curl/curl.h>

struct authorities;

/* The bundle that the usual variables name, else the system's. May be NULL. */
const char *authorities_file(void);

/* Takes the file and the folder from the usual variables, else from libcurl's defaults. */
struct authorities *authorities_open(void);
void authorities_close(struct authorities *authorities);

/* Makes the handle verify peers against them. Its transfer ends with CURLE_SSL_CACERT_BADFILE if
 * they cannot be read. */
void authorities_apply(struct authorities *authorities, CURL *handle);
