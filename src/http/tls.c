#include "http/tls.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"

#include <gnutls/x509.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    PEM_MAX_BYTES = 1 * MIB
};

struct certificate {
    gnutls_certificate_credentials_t credentials;
    atomic_size_t holders;
};

struct tls {
    const char *certificate_path;
    const char *key_path;
    pthread_mutex_t lock;
    struct certificate *current;
};

void certificate_release(struct certificate *certificate)
{
    if (!certificate || atomic_fetch_sub(&certificate->holders, 1) > 1)
        return;
    gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}

static gnutls_datum_t datum_of(const struct buffer *pem)
{
    return (gnutls_datum_t){(unsigned char *)buffer_text(pem), (unsigned)pem->size};
}

/* Returns GnuTLS's result. It also checks that the key is the certificate's, which catches a
 * renewal half done. */
static int import(struct certificate *certificate, gnutls_datum_t chain_pem, gnutls_datum_t key_pem)
{
    /* Parsed apart first, since the call that takes both leaks on a broken certificate. */
    gnutls_x509_crt_t *chain;
    unsigned length;
    int result = gnutls_x509_crt_list_import2(&chain, &length, &chain_pem, GNUTLS_X509_FMT_PEM, 0);
    if (result < 0)
        return result;
    while (length > 0)
        gnutls_x509_crt_deinit(chain[--length]);
    gnutls_free(chain);
    return gnutls_certificate_set_x509_key_mem(certificate->credentials, &chain_pem, &key_pem,
                                               GNUTLS_X509_FMT_PEM);
}

static enum status load(const struct tls *tls, struct certificate *certificate, struct error *error)
{
    struct buffer chain = buffer_with_limit(PEM_MAX_BYTES);
    struct buffer key = buffer_with_limit(PEM_MAX_BYTES);
    enum status status = file_read(tls->certificate_path, &chain, error);
    if (status == STATUS_OK)
        status = file_read(tls->key_path, &key, error);
    if (status == STATUS_OK) {
        int result = import(certificate, datum_of(&chain), datum_of(&key));
        if (result < 0)
            status = fail(error, STATUS_INVALID, "cannot use %s with %s: %s", tls->certificate_path,
                          tls->key_path, gnutls_strerror(result));
    }
    buffer_free(&chain);
    buffer_free(&key);
    return status;
}

enum status tls_reload(struct tls *tls, struct error *error)
{
    struct certificate *fresh = allocate(sizeof *fresh);
    fresh->holders = 1;
    int result = gnutls_certificate_allocate_credentials(&fresh->credentials);
    REQUIRE(result == GNUTLS_E_SUCCESS);
    if (load(tls, fresh, error) != STATUS_OK) {
        certificate_release(fresh);
        return fail(error, STATUS_INVALID, "TLS_CERT_FILE and TLS_KEY_FILE: %s", error->message);
    }

    pthread_mutex_lock(&tls->lock);
    struct certificate *replaced = tls->current;
    tls->current = fresh;
    pthread_mutex_unlock(&tls->lock);
    certificate_release(replaced);
    return STATUS_OK;
}

enum status tls_open(const char *certificate_path, const char *key_path, struct tls **tls,
                     struct error *error)
{
    struct tls *opened = allocate(sizeof *opened);
    *opened = (struct tls){certificate_path, key_path, PTHREAD_MUTEX_INITIALIZER, NULL};
    enum status status = tls_reload(opened, error);
    if (status == STATUS_OK)
        *tls = opened;
    else
        tls_close(opened);
    return status;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    certificate_release(tls->current);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

struct certificate *tls_assign_certificate(struct tls *tls, gnutls_session_t session)
{
    pthread_mutex_lock(&tls->lock);
    struct certificate *certificate = tls->current;
    certificate->holders++;
    pthread_mutex_unlock(&tls->lock);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
    return certificate;
}
