#include "futex.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"

enum { OP_WAIT = 0, OP_WAKE = 1, WORD_OF_32_BITS = 2, CALL_FUTEX_WAITV = 449 };

void futex_wake(futex *word) { syscall(SYS_futex, word, OP_WAKE, INT_MAX, NULL, NULL, 0); }

void futex_wait(futex *word, uint32_t value, int64_t timeout) {
    struct timespec t = clock_timespec(timeout);
    syscall(SYS_futex, word, OP_WAIT, value, &t, NULL, 0);
}

void bell_ring(futex *bell) {
    uint32_t value = atomic_load(bell);
    if ((value & 1) && atomic_compare_exchange_strong(bell, &value, value + 1)) futex_wake(bell);
}

void wait_set_add(wait_set *set, futex *word, uint32_t value) {
    array_push(set, (struct wait_word){.value = value, .word = word, .flags = WORD_OF_32_BITS});
}

void wait_set_wait(const wait_set *set, int64_t timeout) {
    static atomic_bool no_waitv;
    if (no_waitv || set->count > MAX_WAIT_WORDS) timeout = MIN(timeout, MILLISECOND);
    if (no_waitv) {
        futex_wait(set->items[0].word, (uint32_t)set->items[0].value, timeout);
        return;
    }
    struct timespec deadline = clock_timespec(clock_now() + timeout);
    long woken = syscall(CALL_FUTEX_WAITV, set->items, MIN(set->count, MAX_WAIT_WORDS), 0, &deadline, CLOCK_MONOTONIC);
    if (woken < 0 && (errno == ENOSYS || errno == EPERM)) no_waitv = true; /* the second from a seccomp filter */
}
