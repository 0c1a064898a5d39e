#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char latest[ERROR_TEXT];

const char *tickbus_last_error(void) { return latest; }

static void compose(const char *format, va_list arguments, const char *cause) {
    char text[ERROR_TEXT]; /* the parts may lie in latest */
    int size = vsnprintf(text, sizeof text, format, arguments);
    if (cause && size >= 0 && size < ERROR_TEXT) snprintf(text + size, sizeof text - (size_t)size, ": %s", cause);
    memcpy(latest, text, strlen(text) + 1);
}

void error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, NULL);
    va_end(arguments);
}

void error_set_errno(const char *format, ...) {
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, cause);
    va_end(arguments);
}

void error_prefix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(format, arguments, latest);
    va_end(arguments);
}

void failure_keep(struct failure *failure, int code) {
    failure->code = code;
    memcpy(failure->text, latest, sizeof latest);
}

int failure_raise(const struct failure *failure) {
    if (failure->code) memcpy(latest, failure->text, sizeof latest);
    return failure->code;
}
