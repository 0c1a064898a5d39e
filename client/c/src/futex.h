/* Sleeping on shared words, and the bells of docs/layout.md. */
#pragma once
#include <stdatomic.h>

#include "array.h"

typedef _Atomic uint32_t futex;

/* The bits of a robust futex, beside its owner's thread id. */
#define LIFE_WAITERS (UINT32_C(1) << 31)
#define LIFE_OWNER_DIED (UINT32_C(1) << 30)

void futex_wake(futex *);
/* Sleeps while the word has a value. It may return early. */
void futex_wait(futex *, uint32_t value, int64_t timeout);

/* A bell is odd while someone has asked to be woken. After arming, look for work
 * once more, and then wait on the value returned. */
static inline uint32_t bell_arm(futex *bell) { return atomic_fetch_or(bell, 1) | 1; }
static inline bool bell_armed(const futex *bell) { return atomic_load(bell) & 1; }
void bell_ring(futex *);

/* The kernel's struct futex_waitv. */
struct wait_word {
    uint64_t value;
    futex *word;
    uint32_t flags, reserved;
};

typedef ARRAY(struct wait_word) wait_set;

enum { MAX_WAIT_WORDS = 128 };

void wait_set_add(wait_set *, futex *, uint32_t value);
/* Sleeps until a word changes. Words that it cannot watch (those past MAX_WAIT_WORDS;
 * all but the first before Linux 5.16) make it return within a millisecond. */
void wait_set_wait(const wait_set *, int64_t timeout);
