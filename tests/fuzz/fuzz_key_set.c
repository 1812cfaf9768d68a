/* Whatever a key set holds, it does not vouch for a token that nobody signed. */
#include "auth/key_set.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct key_set *set = NULL;
    struct error error;
    if (key_set_parse((struct bytes){data, size}, &set, &error) != STATUS_OK)
        return 0;
    struct jwt jwt;
    REQUIRE(jwt_parse("e30.e30.AAAA", &jwt, &error) == STATUS_OK);
    REQUIRE(key_set_verify(set, &jwt, &error) == STATUS_UNAUTHENTICATED);
    REQUIRE(key_set_keeps(set, set));
    jwt_free(&jwt);
    key_set_free(set);
    return 0;
}
