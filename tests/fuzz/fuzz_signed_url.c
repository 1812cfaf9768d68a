/* Three lines are a URL's segment, expiry and signature. None that the fuzzer makes is ours. */
#include "auth/signed_url.h"
#include "auth/state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct clock clock = {0};
    struct auth auth = {
        .runtime = &(struct runtime){.clock = &clock},
        .keyring = keyring_open(&(struct secrets){.signing = "secret"}),
    };

    struct buffer text = buffer_with_limit(size);
    buffer_append(&text, data, size);
    char *rest = text.data;
    const char *segment = strsep(&rest, "\n");
    const char *expires = strsep(&rest, "\n");
    struct location_id location;
    struct error error;
    REQUIRE(signed_url_verify(&auth, DIRECTION_DOWNLOAD, segment, expires, rest, &location,
                              &error) == STATUS_UNAUTHENTICATED);
    buffer_free(&text);
    keyring_close(auth.keyring);
    return 0;
}
