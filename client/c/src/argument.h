/* Checks of what the application passes in. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { MAX_NAME = 255 };

bool is_utf8(const char *text, size_t size);

/* Refuses a name that is not 1 to MAX_NAME bytes of UTF-8. What is the word for it, such as "topic". */
int check_name(const char *what, const char *name);

/* Copies an options struct, or NULL, into this release's form of it. First_size is
 * the struct's size in the first release. */
int read_options(void *options, size_t size, size_t first_size, const void *given);
