/* Status codes as a lane has them. A condition, the low four bits of an entry's
 * mark, is a code and whether the topic has state that the table cannot give. */
#pragma once
#include <stdbool.h>

#include "tickbus.h"

enum { CODE_LIVE, CODE_DELETED, CODE_NO_IMAGE, CODE_ORPHANED = 8, CODE_PENDING = CODE_ORPHANED | CODE_DELETED };

/* A status as a handler is given it. */
struct status {
    uint8_t status, reason;
};

static inline bool status_equals(struct status a, struct status b) { return a.status == b.status && a.reason == b.reason; }

/* Returns the code in a status record's byte, or in a condition. */
static inline uint8_t code_of(uint8_t byte) { return byte == CODE_PENDING ? byte : byte & 7; }
static inline bool code_absent(uint8_t code) { return (code & 7) == CODE_DELETED; }

static inline struct status code_status(uint8_t code) {
    static const struct status statuses[] = {
        {TICKBUS_LIVE, 0}, {TICKBUS_DELETED, 0}, {TICKBUS_NO_IMAGE, 0}, {TICKBUS_NOT_FOUND, 0},
        {TICKBUS_STALE, TICKBUS_ENDED}, {TICKBUS_STALE, TICKBUS_DIED}, {TICKBUS_STALE, TICKBUS_SILENT},
        {TICKBUS_STALE, TICKBUS_DISCONNECTED}, {TICKBUS_NO_IMAGE, 0}, {TICKBUS_PENDING, 0},
    };
    return statuses[code];
}

static inline bool condition_orphaned(uint8_t c) { return (c & CODE_ORPHANED) && c != CODE_PENDING; }

/* Reports whether an image that the entry still names is out of date. */
static inline bool condition_voids_image(uint8_t c) { return (c & CODE_ORPHANED) || c == CODE_DELETED; }

static inline uint8_t condition_after_status(uint8_t c, uint8_t code) {
    if (code == CODE_NO_IMAGE) return CODE_ORPHANED;
    return condition_orphaned(c) && !code_absent(code) ? CODE_ORPHANED | code : code;
}

/* Returns the condition after a change that has no image to apply to. */
static inline uint8_t condition_after_orphan(uint8_t c) { return code_absent(c) ? CODE_ORPHANED : c | CODE_ORPHANED; }
