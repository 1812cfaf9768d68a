#include "support/issuer.h"

#include "base/memory.h"
#include "base/text.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <stdlib.h>

/* Made once for the whole program, since that is slow. */
static EVP_PKEY *private_key(enum signing_key key)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static EVP_PKEY *keys[SIGNING_KEY_COUNT];
    pthread_mutex_lock(&lock);
    if (!keys[key])
        keys[key] = EVP_RSA_gen(key == WEAK_KEY ? 1024 : 2048);
    pthread_mutex_unlock(&lock);
    return keys[key];
}

static void append_public_key(struct buffer *reply, enum signing_key key)
{
    BIGNUM *modulus = NULL;
    uint8_t bytes[256];
    EVP_PKEY_get_bn_param(private_key(key), OSSL_PKEY_PARAM_RSA_N, &modulus);
    buffer_format(reply, ",{\"kty\":\"RSA\",\"kid\":\"id%d\",\"x5t\":\"print%d\",", key, key);
    buffer_append_text(reply, "\"e\":\"AQAB\",\"n\":\"");
    buffer_append_base64(reply, (struct bytes){bytes, (size_t)BN_bn2bin(modulus, bytes)},
                         BASE64_URL);
    buffer_append_text(reply, "\"}");
    BN_free(modulus);
}

static unsigned respond(void *context, const struct mock_request *request, struct buffer *reply)
{
    struct checkpoint *checkpoint = context;
    if (strcmp(request->path, "/.well-known/jwks") != 0)
        return MHD_HTTP_NOT_FOUND;
    checkpoint->key_set_fetches++;
    buffer_append_text(reply, "{\"keys\":[{\"kty\":\"EC\",\"kid\":\"of another kind\"}");
    for (enum signing_key key = 0; key < SIGNING_KEY_COUNT; key++)
        if (checkpoint->published[key])
            append_public_key(reply, key);
    buffer_append_text(reply, "]}");
    return checkpoint->is_down ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
}

static void close_auth(struct checkpoint *checkpoint)
{
    identity_release(&checkpoint->identity);
    auth_close(checkpoint->auth);
    cache_close(checkpoint->cache);
}

void checkpoint_restart(struct checkpoint *checkpoint, enum setting_id id, const char *value)
{
    struct fixture *fixture = checkpoint->fixture;
    close_auth(checkpoint);
    fixture_set(fixture, id, value);
    assert_ok(cache_open(&fixture->runtime, "test", &checkpoint->cache, &fixture->error),
              &fixture->error);
    checkpoint->auth = auth_open(&fixture->runtime, checkpoint->cache, checkpoint->keyring);
}

int checkpoint_setup(void **state)
{
    struct checkpoint *checkpoint = allocate(sizeof *checkpoint);
    checkpoint->fixture = fixture_open(STEPPED_CLOCK);
    checkpoint->token = buffer_with_limit(SIZE_MAX);
    checkpoint->keyring = keyring_open(&(struct secrets){.signing = "secret"});
    checkpoint->published[FIRST_KEY] = true;
    mock_http_start(&checkpoint->issuer, respond, checkpoint);
    checkpoint_restart(checkpoint, SETTING_ACTIONS_TOKEN_ISSUER, checkpoint->issuer.url);
    *state = checkpoint;
    return 0;
}

int checkpoint_teardown(void **state)
{
    struct checkpoint *checkpoint = *state;
    close_auth(checkpoint);
    keyring_close(checkpoint->keyring);
    mock_http_stop(&checkpoint->issuer);
    buffer_free(&checkpoint->token);
    fixture_close(checkpoint->fixture);
    free(checkpoint);
    return 0;
}

static void apply_changes(json_t *object, const char *changes_text)
{
    char *text = duplicate_text(changes_text);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *changes = json_loads(text, 0, NULL);
    assert_non_null(changes);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (changes, name, value) {
        bool nests = strcmp(name, "ac") == 0 || strcmp(name, "oidc_extra") == 0;
        char *nested = nests ? json_dumps(value, JSON_COMPACT) : NULL;
        json_object_set_new(object, name, nested ? json_string(nested) : json_incref(value));
        if (json_is_null(value))
            json_object_del(object, name);
        free(nested);
    }
    json_decref(changes);
    free(text);
}

static void append_segment(struct buffer *token, const char *usual, const char *changes)
{
    json_t *object = json_object();
    apply_changes(object, usual);
    apply_changes(object, changes);
    char *text = json_dumps(object, JSON_COMPACT);
    buffer_append_base64(token, bytes_of_text(text), BASE64_URL);
    free(text);
    json_decref(object);
}

const char *checkpoint_sign(struct checkpoint *checkpoint, enum signing_key key,
                            const char *header_changes, const char *claim_changes)
{
    struct buffer *token = &checkpoint->token;
    char usual[1024];
    buffer_clear(token);
    text_format(usual, sizeof usual, "{'alg':'RS256','kid':'id%d','x5t':'print%d'}", key, key);
    append_segment(token, usual, header_changes);
    buffer_append_text(token, ".");
    intmax_t now = clock_now(&checkpoint->fixture->clock) / SECOND_MS;
    text_format(usual, sizeof usual,
                "{'iss':'%s','nbf':%jd,'exp':%jd,'repository_id':'42','run_id':'9',"
                "'repository_owner_id':'7','ac':[{'Scope':'refs/heads/main','Permission':3}]}",
                checkpoint->issuer.url, now, now + 3600);
    append_segment(token, usual, claim_changes);

    uint8_t signature[256];
    size_t size = sizeof signature;
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    assert_true(EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, private_key(key)));
    assert_true(EVP_DigestSign(signer, signature, &size, (uint8_t *)token->data, token->size));
    EVP_MD_CTX_free(signer);
    buffer_append_text(token, ".");
    buffer_append_base64(token, (struct bytes){signature, size}, BASE64_URL);
    return token->data;
}

enum status checkpoint_verify(struct checkpoint *checkpoint, const char *token)
{
    identity_release(&checkpoint->identity);
    return auth_verify(checkpoint->auth, token, checkpoint->epoch, &checkpoint->identity,
                       &checkpoint->fixture->error);
}
