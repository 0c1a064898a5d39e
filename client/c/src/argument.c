#include "argument.h"

#include "array.h"
#include "error.h"

bool is_utf8(const char *text, size_t size) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (size_t i = 0; i < size;) {
        uint32_t code = (uint8_t)text[i++];
        if (code < 0x80) continue;
        size_t more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
        if (code < 0xc0 || code > 0xf4 || more > size - i) return false;
        code &= 0x3fu >> more;
        for (size_t end = i + more; i < end; i++) {
            if ((text[i] & 0xc0) != 0x80) return false;
            code = code << 6 | (text[i] & 0x3f);
        }
        if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return false;
    }
    return true;
}

int check_name(const char *what, const char *name) {
    if (!name || !*name) return fail(TICKBUS_ERR_INVALID, "the %s name is empty", what);
    size_t size = strlen(name);
    if (size > MAX_NAME) return fail(TICKBUS_ERR_INVALID, "a %s name of %zu bytes is over the limit of %d", what, size, MAX_NAME);
    return is_utf8(name, size) ? 0 : fail(TICKBUS_ERR_INVALID, "the %s name is not UTF-8", what);
}

int read_options(void *options, size_t size, size_t first_size, const void *given) {
    enum { LARGEST = 4096 };
    memset(options, 0, size);
    if (!given) return 0;
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < first_size || given_size > LARGEST)
        return fail(TICKBUS_ERR_INVALID, "the options have size %zu; set it to sizeof the struct", given_size);
    for (size_t at = size; at < given_size; at++)
        if (((const char *)given)[at])
            return fail(TICKBUS_ERR_UNSUPPORTED, "the option at byte %zu is from a later release than this library", at);
    memcpy(options, given, MIN(size, given_size));
    return 0;
}
