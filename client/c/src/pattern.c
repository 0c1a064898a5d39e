#include "pattern.h"

#include "argument.h"
#include "array.h"
#include "error.h"

enum { MAX_TEXT = 2 * MAX_NAME }; /* a name with every byte quoted */

static bool needs_quoting(char c) { return c == '*' || c == '\\'; }

/* Returns where the byte is that the text stands for next. */
static const char *unquote(const char *text) { return text + (*text == '\\' && needs_quoting(text[1])); }

int pattern_parse(struct pattern *pattern, const char *text) {
    if (!text || strlen(text) > MAX_TEXT || !is_utf8(text, strlen(text))) return check_name("topic", text);
    char name[MAX_TEXT + 1] = "", quoted[2 * MAX_TEXT] = "";
    size_t name_size = 0, quoted_size = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '*') {
            *pattern = (struct pattern){.text = duplicate(text, strlen(text))};
            return 0;
        }
        at = unquote(at);
        if (needs_quoting(*at)) quoted[quoted_size++] = '\\';
        name[name_size++] = quoted[quoted_size++] = *at;
    }
    int err = check_name("topic", name);
    if (!err) *pattern = (struct pattern){duplicate(quoted, quoted_size), duplicate(name, name_size)};
    return err;
}

/* On a mismatch only the latest star takes one more byte, which is never wrong. */
static bool level_matches(const char *text, const char *text_end, const char *level, const char *level_end) {
    const char *after_star = NULL, *star_took = NULL;
    while (level < level_end) {
        if (text < text_end && *text == '*') {
            after_star = ++text;
            star_took = level;
        } else if (text < text_end && *unquote(text) == *level) {
            text = unquote(text) + 1;
            level++;
        } else if (after_star) {
            text = after_star;
            level = ++star_took;
        } else {
            return false;
        }
    }
    while (text < text_end && *text == '*') text++;
    return text == text_end;
}

bool pattern_matches(const struct pattern *pattern, const char *topic, size_t size) {
    const char *end = topic + size;
    for (const char *text = pattern->text; strcmp(text, "*") != 0;) {
        const char *text_end = text + strcspn(text, "/"), *slash = memchr(topic, '/', (size_t)(end - topic));
        if (!level_matches(text, text_end, topic, slash ? slash : end)) return false;
        if (!*text_end || !slash) return !*text_end && !slash;
        text = text_end + 1;
        topic = slash + 1;
    }
    return true;
}

void pattern_free(struct pattern *pattern) {
    free(pattern->text);
    free(pattern->name);
}
