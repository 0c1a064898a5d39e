/* One message at a time, with the reader asleep on a futex: round trips only. */
#include "job.h"

#include <linux/futex.h>
#include <sys/syscall.h>

static struct mailbox { _Atomic uint32_t count; _Alignas(32) char data[4096]; } *out, *in;
static uint32_t received;

static void bus_open(void) {
    require(job.both_ways, "the futex measures only round trips");
    out = (struct mailbox *)scratch(job.lead);
    in = (struct mailbox *)scratch(!job.lead);
}

static inline void bus_send(const char *data) {
    memcpy(out->data, data, job.size);
    atomic_fetch_add(&out->count, 1);
    syscall(SYS_futex, &out->count, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static inline const char *bus_receive(void) {
    while (atomic_load(&in->count) == received) syscall(SYS_futex, &in->count, FUTEX_WAIT, received, NULL, NULL, 0);
    received++;
    return in->data;
}

static inline void bus_release(void) {}

#include "worker.h"
