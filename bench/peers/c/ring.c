/* A bare ring: fixed slots in 16 MiB, each with a 32-byte header whose first
 * word commits it. The reader reports its progress every 256 messages, and the
 * writer looks at that only when the ring seems full. For throughput, a reader
 * that has caught up stands back for a few microseconds, as tickbus's does. */
#include "job.h"

enum { RING = 16 << 20, HEADER = 32 };

static struct ring { char *slots; size_t at; uint64_t count, limit; } out, in;
static size_t stride;

static void bus_open(void) {
    stride = (HEADER + job.size + 31) & ~(size_t)31;
    out.slots = scratch(job.lead);
    in.slots = scratch(!job.lead);
}

static inline _Atomic uint64_t *word(char *p) { return (_Atomic uint64_t *)p; }

static inline char *next_slot(struct ring *r) {
    if (r->at + stride > RING) r->at = 0;
    r->at += stride;
    r->count++;
    return r->slots + r->at - stride;
}

static inline void bus_send(const char *data) {
    while (out.count >= out.limit) out.limit = atomic_load_explicit(word(out.slots + RING), memory_order_acquire) + RING / stride;
    char *slot = next_slot(&out);
    memcpy(slot + HEADER, data, job.size);
    atomic_store_explicit(word(slot), out.count, memory_order_release);
}

static inline const char *bus_receive(void) {
    char *slot = next_slot(&in);
    while (atomic_load_explicit(word(slot), memory_order_acquire) != in.count)
        if (job.flood)
            for (uint64_t end = ticks() + 8000; ticks() < end;) {}
    return slot + HEADER;
}

static inline void bus_release(void) {
    if (in.count % 256 == 0) atomic_store_explicit(word(in.slots + RING), in.count, memory_order_release);
}

#include "worker.h"
