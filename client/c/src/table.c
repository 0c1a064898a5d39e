#include "table.h"

#include "condition.h"
#include "error.h"

enum {
    ASK_AFTER = 16 << 10,   /* bytes of deltas, unless the image is larger */
    GROWTH_STEP = 64 << 10, /* bounds the pause that one growth adds to a publish */
};

void table_init(struct table *t, const struct lane *lane) {
    size_t entries = layout_entries(&lane->layout), heap = layout_heap(&lane->layout);
    t->lane = lane;
    t->header = lane->header;
    t->entries = (void *)(lane->bytes + entries);
    t->heap = lane->bytes + heap;
    t->heap_used = BLOCK_UNIT; /* block 0 is none */
    t->entries_backing = (struct backing){.offset = entries, .size = heap - entries};
    t->heap_backing = (struct backing){.offset = heap, .size = lane->layout.table_size};
}

void table_close(struct table *t) {
    for (int i = 0; i < SIZE_CLASSES; i++) free(t->free_blocks[i].items);
    free(t->requests.items);
}

static int extend(const struct table *t, struct backing *b, size_t to) {
    if (to <= b->allocated) return 0;
    size_t end = align_up(MAX(to, b->allocated + MIN(b->allocated, GROWTH_STEP)), PAGE);
    end = MIN(end, b->size);
    int err = lane_allocate(t->lane, b->offset + b->allocated, end - b->allocated);
    if (!err) b->allocated = end;
    return err;
}

/* A block, and the bytes that it can hold. */
struct extent {
    uint32_t block, capacity;
};

/* Sizes go up one unit at a time to 8 units, and then in four steps a doubling. */
static size_t size_class(size_t size, uint32_t *capacity) {
    size_t units = (size + BLOCK_UNIT - 1) / BLOCK_UNIT;
    size_t shift = units <= 8 ? 0 : (size_t)(61 - __builtin_clzl(units - 1)), steps = ((units - 1) >> shift) + 1;
    *capacity = (uint32_t)((steps << shift) * BLOCK_UNIT);
    return 4 * shift + steps - 1;
}

static int take(struct table *t, size_t size, struct extent *taken) {
    size_t class = size_class(size, &taken->capacity);
    if (t->free_blocks[class].count) {
        taken->block = t->free_blocks[class].items[--t->free_blocks[class].count];
        return 0;
    }
    if (t->heap_used + taken->capacity > t->heap_backing.size)
        return fail(TICKBUS_ERR_LIMIT, "the image table has reached its limit of %zu bytes; raise it with table_size", t->heap_backing.size);
    int err = extend(t, &t->heap_backing, t->heap_used + taken->capacity);
    if (err) return err;
    taken->block = (uint32_t)(t->heap_used / BLOCK_UNIT);
    t->heap_used += taken->capacity;
    store_release(&t->header->heap_used, t->heap_used);
    return 0;
}

static void give(struct table *t, struct extent extent) {
    size_t class = size_class(extent.capacity, &extent.capacity);
    array_push(&t->free_blocks[class], extent.block);
}

int table_set_aside(struct table *t, size_t image_size) {
    struct extent extent;
    int err = take(t, BLOCK_HEADER + image_size, &extent);
    if (!err) give(t, extent);
    return err;
}

int table_add_topic(struct table *t, tickbus_topic *topic, const char *name) {
    if (t->topics == t->lane->layout.topics)
        return fail(TICKBUS_ERR_LIMIT, "the publisher has reached its limit of %u topics; raise it with max_topics", t->topics);
    size_t size = strlen(name);
    struct extent extent;
    int err = extend(t, &t->entries_backing, (t->topics + 1) * sizeof(struct entry));
    if (!err) err = take(t, 1 + size, &extent);
    if (err) return err;
    uint8_t *block = (uint8_t *)table_block(t, extent.block);
    block[0] = (uint8_t)size;
    memcpy(block + 1, name, size);
    topic->id = t->topics++;
    store_release(&t->entries[topic->id].name, extent.block);
    store_release(&t->header->topics, t->topics);
    return 0;
}

/* Returns the plain size for messages of up to largest bytes. */
static uint16_t plain_size(const struct table *t, size_t largest) {
    largest = MIN(largest, t->lane->layout.max_message);
    return (uint16_t)MIN(largest + 1, PLAIN_LIMIT);
}

void table_note_birth(struct table *t, tickbus_topic *topic, uint64_t pos) {
    topic->born = true;
    topic->plain[TICKBUS_DELTA] = topic->plain[TICKBUS_EVENT] = plain_size(t, PLAIN_LIMIT);
    store_release(&t->entries[topic->id].born, pos);
}

/* Spoils every copy in progress. The fence keeps later writes to the old block from being seen first. */
static void set_ref(struct table *t, const tickbus_topic *topic, uint32_t block) {
    struct entry *entry = &t->entries[topic->id];
    store_release(&entry->ref, ((load_acquire(&entry->ref) >> 32) + 1) << 32 | block);
    atomic_thread_fence(memory_order_release);
}

/* Points the entry at a finished block, or at none, and frees the old one. */
static void flip(struct table *t, tickbus_topic *topic, struct extent to) {
    set_ref(t, topic, to.block);
    if (topic->block && topic->block != to.block) give(t, (struct extent){topic->block, topic->capacity});
    topic->block = to.block;
    topic->capacity = to.capacity;
    topic->plain[TICKBUS_IMAGE] = to.block ? plain_size(t, to.capacity - BLOCK_HEADER) : 0;
}

/* Records a change that goes in no block. The one store is the whole change: readers
 * ignore a block that the condition voids. */
static void mark(struct table *t, const struct update *u, uint8_t condition) {
    u->topic->condition = condition;
    store_release(&t->entries[u->topic->id].mark, u->pos | condition);
    if (condition_voids_image(condition) && u->topic->block) flip(t, u->topic, (struct extent){0});
}

static void ask(struct table *t, tickbus_topic *topic, bool dropped) {
    topic->asked = true;
    array_push(&t->requests, (struct image_request){topic, dropped});
}

/* A status that drops the state withdraws a request for an image, and any other but live puts it off. */
static void set_status(struct table *t, const struct update *u, uint8_t code) {
    bool was_live = code_of(u->topic->condition) == CODE_LIVE;
    mark(t, u, condition_after_status(u->topic->condition, code));
    if (code_absent(code) || code == CODE_NO_IMAGE) u->topic->asked = false;
    if (code == CODE_LIVE && !was_live && u->topic->asked) ask(t, u->topic, false);
}

/* Gives up a topic's state, so that no outdated image looks whole. */
static void drop(struct table *t, const struct update *u) {
    mark(t, u, condition_after_orphan(u->topic->condition));
    ask(t, u->topic, true);
}

/* Applies an image that needs another block, or resets the status. */
static void replace(struct table *t, const struct update *u, size_t size) {
    tickbus_topic *topic = u->topic;
    struct extent to = {topic->block, topic->capacity};
    topic->condition = 0;
    if (BLOCK_HEADER + size > to.capacity && take(t, BLOCK_HEADER + size, &to)) {
        drop(t, u);
        return;
    }
    set_ref(t, topic, BUSY_BLOCK);
    block_write(table_block(t, to.block), u->pos, u->seq, u->record->time, u->record->body, size);
    store_release(&t->entries[topic->id].mark, 0);
    topic->image_size = (uint32_t)size;
    topic->log_size = 0;
    topic->asked = false;
    flip(t, topic, to);
}

/* Moves a topic's first used bytes to a block with room for need. */
static bool enlarge(struct table *t, tickbus_topic *topic, size_t used, size_t need) {
    struct extent to;
    if (t->heap_used > t->heap_backing.size / 4 * 3 || take(t, need + need / 2, &to)) return false; /* logs must leave room for images */
    copy_body((uint8_t *)table_block(t, to.block), (uint8_t *)table_block(t, topic->block), used);
    flip(t, topic, to);
    return true;
}

static void append_delta(struct table *t, const struct update *u, size_t size) {
    tickbus_topic *topic = u->topic;
    if (!topic->block) {
        mark(t, u, condition_after_orphan(topic->condition));
        return;
    }
    size_t image = topic->image_size, log = topic->log_size + log_entry_size(size);
    size_t end = log_entry_size(image) + topic->log_size, need = log_entry_size(image) + log;
    if (log > MAX(image, MAX_LOG) || (need > topic->capacity && !enlarge(t, topic, end, need))) {
        drop(t, u);
        return;
    }
    if (log > MAX(image, ASK_AFTER) && !topic->asked) ask(t, topic, false);
    /* Appending changes no byte that a reader may be copying. */
    struct block *block = table_block(t, topic->block);
    block_write((void *)((uint8_t *)block + end), u->pos, u->seq, u->record->time, u->record->body, size);
    topic->log_size = (uint32_t)log;
    store_release(&block->sizes, log << 32 | image);
}

void table_apply(struct table *t, const struct update *u) {
    uint64_t word = atomic_load_explicit(&u->record->word, memory_order_relaxed);
    size_t size = word_size(word);
    if (word_kind(word) == TICKBUS_DELTA) append_delta(t, u, size);
    else if (word_kind(word) == RECORD_STATUS) set_status(t, u, u->record->body[0]);
    else if (BLOCK_HEADER + size > u->topic->capacity || u->topic->condition) replace(t, u, size);
    else table_overwrite(t, u->topic, u->pos, u->seq, u->record->time, u->record->body, size);
    store_release(&t->header->applied, u->pos);
}

static void apply_to(struct table *t, uint32_t end) {
    for (; t->first != end; t->first++) table_apply(t, &t->queue[t->first % TABLE_QUEUE]);
    t->fetched = t->end;
}

void table_advance(struct table *t) {
    for (uint32_t i = t->fetched; i != t->end; i++) {
        const tickbus_topic *topic = t->queue[i % TABLE_QUEUE].topic;
        prefetch_to_write(table_block(t, topic->block), MIN(BLOCK_HEADER + topic->image_size, 1024));
    }
    apply_to(t, t->fetched);
}

void table_catch_up(struct table *t) { apply_to(t, t->end); }

bool table_wants_image(struct table *t, const tickbus_topic *topic) {
    table_catch_up(t);
    return topic->asked && code_of(topic->condition) == CODE_LIVE;
}
