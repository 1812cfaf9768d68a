#include "base/authorities.h"

#include "base/memory.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

struct authorities {
    const char *file; /* either may be NULL */
    const char *folder;
    pthread_mutex_t lock;
    X509_STORE *store; /* NULL until it has been loaded */
};

/* libcurl, unlike the curl program, does not read these variables itself. */
static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

const char *authorities_file(void)
{
    const char *usual = curl_version_info(CURLVERSION_NOW)->cainfo;
    return variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", variable("AWS_CA_BUNDLE", usual)));
}

struct authorities *authorities_open(void)
{
    const curl_version_info_data *defaults = curl_version_info(CURLVERSION_NOW);
    struct authorities *authorities = allocate(sizeof *authorities);
    authorities->file = authorities_file();
    authorities->folder = variable("SSL_CERT_DIR", defaults->capath);
    pthread_mutex_init(&authorities->lock, NULL);
    return authorities;
}

void authorities_close(struct authorities *authorities)
{
    X509_STORE_free(authorities->store);
    pthread_mutex_destroy(&authorities->lock);
    free(authorities);
}

static X509_STORE *load(const struct authorities *authorities)
{
    X509_STORE *store = X509_STORE_new();
    if (store && X509_STORE_load_locations(store, authorities->file, authorities->folder))
        return store;
    X509_STORE_free(store);
    return NULL;
}

static CURLcode lend_store(CURL *handle, void *tls, void *context)
{
    (void)handle;
    struct authorities *authorities = context;
    pthread_mutex_lock(&authorities->lock);
    if (!authorities->store)
        authorities->store = load(authorities);
    X509_STORE *store = authorities->store;
    pthread_mutex_unlock(&authorities->lock);
    /* As libcurl does, so that an intermediate authority can be the trusted one. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls), X509_V_FLAG_PARTIAL_CHAIN);
    return store && SSL_CTX_set1_verify_cert_store(tls, store) ? CURLE_OK
                                                               : CURLE_SSL_CACERT_BADFILE;
}

void authorities_apply(struct authorities *authorities, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, lend_store);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, authorities);
}
