/* Failures: a negative code for the caller, and a text for the thread. */
#pragma once
#include "tickbus.h"

enum { ERROR_TEXT = 1024 };

/* A failure that is kept, or passed to another thread. A code of 0 is none. */
struct failure {
    int code;
    char text[ERROR_TEXT];
};

#define FORMATS(at) __attribute__((cold, format(printf, at, at + 1)))

FORMATS(1) void error_set(const char *format, ...);
/* Sets the text to what failed, and errno's meaning. */
FORMATS(1) void error_set_errno(const char *format, ...);
/* Puts where it happened in front of the text. */
FORMATS(1) void error_prefix(const char *format, ...);

#define fail(code, ...) (error_set(__VA_ARGS__), (code))
#define fail_errno(...) (error_set_errno(__VA_ARGS__), TICKBUS_ERR_SYSTEM)
#define fail_in(code, ...) (error_prefix(__VA_ARGS__), (code))
#define fail_corrupt(...) fail(TICKBUS_ERR_CORRUPT, "corrupt lane: " __VA_ARGS__)

/* Keeps the thread's text with its code. */
void failure_keep(struct failure *, int code);
/* Makes it this thread's, and returns its code. */
int failure_raise(const struct failure *);
