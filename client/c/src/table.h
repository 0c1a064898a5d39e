/* The writer's side of the image table. It never folds: it asks for an image instead. */
#pragma once
#include "lane.h"

struct tickbus_topic {
    tickbus_publisher *publisher;
    uint16_t plain[4]; /* by kind, the size below which a message needs no checks */
    uint32_t id, block;
    uint32_t capacity; /* of the block in bytes, or 0 */
    uint32_t image_size, log_size;
    uint8_t condition;
    bool born;  /* it has had a record */
    bool asked; /* for an image, which has not come */
    const char *name;
};

/* A committed record, to be applied. */
struct update {
    tickbus_topic *topic;
    const struct record_header *record;
    uint64_t pos, seq;
};

struct image_request {
    tickbus_topic *topic;
    bool dropped; /* the table has given its state up */
};

/* A sparse range of the lane that gets memory from its start on. */
struct backing {
    size_t offset, size, allocated;
};

enum {
    TABLE_QUEUE = 256,
    CACHED_TABLE = 256 << 10, /* a table up to this size needs no prefetching */
    PLAIN_LIMIT = 512,
    SIZE_CLASSES = 8 + 4 * 24,
};

struct table {
    struct lane_header *header;
    uint8_t *heap;
    size_t heap_used;
    /* In a large table, updates wait for their blocks: those from first to fetched have
     * been prefetched, and those from there to end have not. The counts wrap. */
    uint32_t first, fetched, end;
    uint32_t topics;
    ARRAY(struct image_request) requests;
    struct entry *entries;
    const struct lane *lane;
    struct backing entries_backing, heap_backing;
    ARRAY(uint32_t) free_blocks[SIZE_CLASSES]; /* sealed memory cannot be given back */
    struct update queue[TABLE_QUEUE];
};

void table_init(struct table *, const struct lane *);
void table_close(struct table *);
/* Enters a name in the dictionary, and sets the topic's id. */
int table_add_topic(struct table *, tickbus_topic *, const char *name);
/* Notes the position of a topic's first record, before that is committed. */
void table_note_birth(struct table *, tickbus_topic *, uint64_t pos);
/* Makes sure that an image has a block, if it is the next to be applied. */
int table_set_aside(struct table *, size_t image_size);
void table_apply(struct table *, const struct update *);
/* Applies the updates that it prefetched for last time, and prefetches for the rest. */
void table_advance(struct table *);
void table_catch_up(struct table *);
/* Reports whether a request still stands. An image would make a topic that is not live look so. */
bool table_wants_image(struct table *, const tickbus_topic *);

static inline struct block *table_block(const struct table *t, uint32_t block) { return (void *)(t->heap + (size_t)block * BLOCK_UNIT); }

/* Asks for a range's cache lines in a writable state. */
static inline void prefetch_to_write(const void *start, size_t size) {
    for (size_t at = 0; at < size; at += 64) {
#ifdef __x86_64__
        __asm__ volatile("prefetchw %0" : : "m"(((const char *)start)[at])); /* compilers need a flag for it */
#else
        __builtin_prefetch((const char *)start + at, 1);
#endif
    }
}

/* Copies a body, with no call for the sizes of a quote or a delta. */
static inline void copy_body(uint8_t *to, const uint8_t *from, size_t size) {
    if (size >= 32 && size <= 64) {
        memcpy(to, from, 32);
        memcpy(to + size - 32, from + size - 32, 32);
    } else if (size >= 16 && size < 32) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size) {
        /* A large copy may use non-temporal stores, which only a full fence keeps behind earlier ones. */
        if (size >= 64 << 10) atomic_thread_fence(memory_order_seq_cst);
        memcpy(to, from, size);
    }
}

/* The body is the record's, wherever that is quickest to read. */
static inline void block_write(struct block *block, uint64_t pos, uint64_t seq, int64_t time, const uint8_t *body, size_t size) {
    block->seq = seq;
    block->time = time;
    atomic_store_explicit(&block->sizes, size, memory_order_relaxed);
    copy_body(block->body, body, size);
    store_release(&block->pos, pos);
}

/* Applies an image that fits its live topic's block. Doing that in place is safe because
 * the image is also in the ring: a reader that finds position 0 takes it from there. */
static inline void table_overwrite(struct table *t, tickbus_topic *topic, uint64_t pos, uint64_t seq, int64_t time, const uint8_t *image, size_t size) {
    struct block *block = table_block(t, topic->block);
    topic->image_size = (uint32_t)size;
    topic->log_size = 0;
    topic->asked = false;
    store_release(&block->pos, 0);
    atomic_thread_fence(memory_order_release);
    block_write(block, pos, seq, time, image, size);
}

static inline bool table_is_prompt(const struct table *t) { return t->heap_used <= CACHED_TABLE && t->first == t->end; }

/* Applies an update now, or queues it. The writer's chores come often enough to keep room in the queue. */
static inline void table_update(struct table *t, struct update update) {
    struct update *queued = &t->queue[t->end % TABLE_QUEUE];
    *queued = update;
    if (table_is_prompt(t)) table_apply(t, queued);
    else t->end++;
}
