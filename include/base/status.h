/* The one result type. A failure is described where it happens and logged once, at the top. */
#pragma once

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Asserts our own mistakes, in every build. No reply from a peer may reach one. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 : requirement_broken(#condition, __FILE__, __LINE__))

enum status {
    STATUS_OK,
    STATUS_ABSENT,  /* known not to be there */
    STATUS_DAMAGED, /* there, but known not to be the bytes that were saved */
    STATUS_EXISTS,
    STATUS_INVALID,
    STATUS_TOO_LARGE,
    STATUS_UNAUTHENTICATED,
    STATUS_DENIED,
    STATUS_CONFLICT, /* sound, but not in the present state */
    STATUS_NO_SPACE,
    STATUS_UNAVAILABLE, /* could not tell: never a reason to delete */
};

enum {
    ERROR_MESSAGE_BYTES = 512
};

/* Meaningful only after a failure. It may reach a client, so it holds no secret. */
struct error {
    char message[ERROR_MESSAGE_BYTES];
};

/* Sets the message, as valid UTF-8. The arguments may include the message that it replaces. */
PRINTF_LIKE(2) void error_describe(struct error *error, const char *format, ...);

/* A macro, so that the compiler and the analyser see which status comes back. */
#define fail(error, status, ...) (error_describe(error, __VA_ARGS__), (status))

_Noreturn void requirement_broken(const char *condition, const char *file, int line);
