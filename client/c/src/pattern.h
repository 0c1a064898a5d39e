/* Patterns of topic names. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

struct pattern {
    char *text; /* two spellings of one name have the same */
    char *name; /* the one topic that it matches, or NULL if it has a wildcard */
};

int pattern_parse(struct pattern *, const char *text);
bool pattern_matches(const struct pattern *, const char *topic, size_t size);
void pattern_free(struct pattern *);
