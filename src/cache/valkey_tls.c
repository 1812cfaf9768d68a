#include "cache/valkey_tls.h"

#ifdef HAVE_HIREDIS_SSL

#include <hiredis/hiredis_ssl.h>

/* The contexts that hiredis makes check no host name, so we make our own. */
SSL_CTX *valkey_tls_open(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    REQUIRE(context);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(context);
    return context;
}

enum status valkey_tls_start(SSL_CTX *context, redisContext *connection, const char *host,
                             struct error *error)
{
    SSL *session = SSL_new(context);

    REQUIRE(session && SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
    if (redisInitiateSSL(connection, session) == REDIS_OK)
        return STATUS_OK; /* the connection owns it now */

    long verdict = SSL_get_verify_result(session);
    SSL_free(session);
    return fail(error, STATUS_UNAVAILABLE, "TLS: %s",
                verdict == X509_V_OK ? connection->errstr : X509_verify_cert_error_string(verdict));
}

#else

SSL_CTX *valkey_tls_open(void)
{
    return NULL;
}

enum status valkey_tls_start(SSL_CTX *context, redisContext *connection, const char *host,
                             struct error *error)
{
    (void)context;
    (void)connection;
    return fail(error, STATUS_INVALID, "this build cannot reach %s over TLS", host);
}

#endif
