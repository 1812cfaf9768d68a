#include "auth/key_set.h"

#include "base/memory.h"
#include "base/text.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <stdlib.h>

enum {
    SET_MAX_KEYS = 64,
    MODULUS_LEAST_BITS = 2048,
    MODULUS_MAX_BYTES = 2048,
};

struct key {
    json_t *description;
    EVP_PKEY *public_key;
};

struct key_set {
    size_t count;
    struct key keys[SET_MAX_KEYS];
};

static BIGNUM *decode_number(const char *text)
{
    struct buffer bytes = buffer_with_limit(MODULUS_MAX_BYTES);
    BIGNUM *number = NULL;
    if (base64_decode(bytes_of_text(text), BASE64_URL, &bytes))
        number = BN_bin2bn((const uint8_t *)bytes.data, (int)bytes.size, NULL);
    buffer_free(&bytes);
    return number;
}

static EVP_PKEY *make_public_key(const BIGNUM *modulus, const BIGNUM *exponent)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    OSSL_PARAM *parameters = NULL;
    EVP_PKEY *key = NULL;
    if (builder && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        parameters = OSSL_PARAM_BLD_to_param(builder);
    if (parameters && maker && EVP_PKEY_fromdata_init(maker) == 1)
        EVP_PKEY_fromdata(maker, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    OSSL_PARAM_free(parameters);
    EVP_PKEY_CTX_free(maker);
    OSSL_PARAM_BLD_free(builder);
    return key;
}

static bool is_absent_or(const json_t *description, const char *name, const char *value)
{
    return !json_object_get(description, name) ||
           strcmp(member_text(description, name), value) == 0;
}

/* NULL unless it is a sound RS256 key. */
static EVP_PKEY *read_key(const json_t *description)
{
    if (strcmp(member_text(description, "kty"), "RSA") != 0 ||
        !is_absent_or(description, "use", "sig") || !is_absent_or(description, "alg", "RS256"))
        return NULL;
    BIGNUM *modulus = decode_number(member_text(description, "n"));
    BIGNUM *exponent = decode_number(member_text(description, "e"));
    EVP_PKEY *key = NULL;
    if (modulus && exponent && BN_num_bits(modulus) >= MODULUS_LEAST_BITS &&
        BN_num_bits(exponent) > 1)
        key = make_public_key(modulus, exponent);
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

enum status key_set_parse(struct bytes document, struct key_set **set, struct error *error)
{
    struct key_set *read = allocate(sizeof *read);
    json_t *root = json_loadb(document.data, document.size, 0, NULL);
    const json_t *descriptions = json_object_get(root, "keys");
    size_t index = 0;
    json_t *description = NULL;
    json_array_foreach (descriptions, index, description) {
        EVP_PKEY *key = read->count < SET_MAX_KEYS ? read_key(description) : NULL;
        if (key)
            read->keys[read->count++] = (struct key){json_incref(description), key};
    }
    json_decref(root);
    if (read->count == 0) {
        free(read);
        return fail(error, STATUS_INVALID, "it holds no RS256 key of %d bits or more",
                    MODULUS_LEAST_BITS);
    }
    *set = read;
    return STATUS_OK;
}

void key_set_free(struct key_set *set)
{
    for (size_t index = 0; set && index < set->count; index++) {
        json_decref(set->keys[index].description);
        EVP_PKEY_free(set->keys[index].public_key);
    }
    free(set);
}

static bool has_signed(EVP_PKEY *key, const struct jwt *jwt)
{
    EVP_MD_CTX *check = EVP_MD_CTX_new();
    bool is_sound =
        check && EVP_DigestVerifyInit(check, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestVerify(check, (const uint8_t *)jwt->signature.data, jwt->signature.size,
                         jwt->signed_part.data, jwt->signed_part.size) == 1;
    EVP_MD_CTX_free(check);
    ERR_clear_error(); /* libpq and libcurl read this thread's queue too */
    return is_sound;
}

enum status key_set_verify(const struct key_set *set, const struct jwt *jwt, struct error *error)
{
    const char *selector = *member_text(jwt->header, "kid") ? "kid" : "x5t";
    const char *wanted = member_text(jwt->header, selector);
    bool is_known = false;
    for (size_t index = 0; set && index < set->count; index++) {
        const struct key *key = &set->keys[index];
        if (*wanted && strcmp(member_text(key->description, selector), wanted) != 0)
            continue;
        if (has_signed(key->public_key, jwt))
            return STATUS_OK;
        is_known = true;
    }
    if (is_known)
        return fail(error, STATUS_UNAUTHENTICATED, "the token's signature is wrong");
    return fail(error, STATUS_ABSENT, "the token's key is not in the issuer's key set");
}

static bool holds(const struct key_set *set, const EVP_PKEY *key)
{
    for (size_t index = 0; index < set->count; index++)
        if (EVP_PKEY_eq(set->keys[index].public_key, key) == 1)
            return true;
    return false;
}

bool key_set_keeps(const struct key_set *set, const struct key_set *former)
{
    for (size_t index = 0; former && index < former->count; index++)
        if (!holds(set, former->keys[index].public_key))
            return false;
    return true;
}
