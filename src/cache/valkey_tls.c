#include "cache/valkey_tls.h"

#ifdef HAVE_HIREDIS_SSL

#include <hiredis/hiredis_ssl.h>
#include <openssl/ssl.h>

bool valkey_tls_is_built(void)
{
    return true;
}

/* The contexts that hiredis makes check no host name, so we make our own. */
static SSL *new_session(const char *host)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    REQUIRE(context);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(context);

    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    REQUIRE(session && SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
    return session;
}

enum status valkey_tls_start(redisContext *connection, const char *host, struct error *error)
{
    SSL *session = new_session(host);

    if (redisInitiateSSL(connection, session) == REDIS_OK)
        return STATUS_OK; /* the connection owns it now */

    long verdict = SSL_get_verify_result(session);
    SSL_free(session);
    return fail(error, STATUS_UNAVAILABLE, "TLS: %s",
                verdict == X509_V_OK ? connection->errstr : X509_verify_cert_error_string(verdict));
}

#else

bool valkey_tls_is_built(void)
{
    return false;
}

enum status valkey_tls_start(redisContext *connection, const char *host, struct error *error)
{
    (void)connection;
    return fail(error, STATUS_INVALID, "this build cannot reach %s over TLS", host);
}

#endif
