/* What a publisher can put in its lane. */
#include <inttypes.h>

#include "bus.h"
#include "clock.h"
#include "condition.h"
#include "publisher.h"

static void ask_for_images(tickbus_publisher *p) {
    struct table *table = &p->writer.table;
    if (p->asking) return; /* the outer call goes on */
    p->asking = true;
    /* Requests that the callbacks cause wait for the next call, so that this ends. */
    size_t count = table->requests.count, i = 0;
    for (; i < count && !p->writer.claimant; i++) {
        struct image_request r = table->requests.items[i];
        if (r.dropped && clock_now() - p->warned_at > SECOND) {
            p->warned_at = clock_now();
            bus_log(p->bus, "feed \"%s\", topic \"%s\": joiners get no-image until its next image, since its deltas passed 1 MiB or the table is full",
                    p->feed, r.topic->name);
        }
        if (p->need_image && table_wants_image(table, r.topic)) p->need_image(p->context, r.topic, r.topic->name);
    }
    table->requests.count -= i;
    memmove(table->requests.items, table->requests.items + i, table->requests.count * sizeof *table->requests.items);
    p->asking = false;
}

/* Ends a publishing call. Topic may be NULL. */
static int finish(tickbus_publisher *p, const tickbus_topic *topic, int err) {
    if (err) return topic ? fail_in(err, "feed \"%s\", topic \"%s\"", p->feed, topic->name) : fail_in(err, "feed \"%s\"", p->feed);
    if (p->writer.table.requests.count) ask_for_images(p);
    return 0;
}

static int check_kind(int kind) { return is_message(kind) ? 0 : fail(TICKBUS_ERR_INVALID, "kind %d is not image, delta or event", kind); }

/* These two stay out of line, so that tickbus_publish saves few registers. */
__attribute__((noinline)) static int publish_checked(tickbus_topic *topic, int kind, int64_t time, const void *data, size_t size) {
    tickbus_publisher *p = topic->publisher;
    int err = size && !data ? fail(TICKBUS_ERR_INVALID, "the data is NULL") : check_kind(kind);
    if (!err) err = writer_publish(&p->writer, topic, (unsigned)kind, time == TICKBUS_NOW ? clock_wall() : time, data, size);
    return finish(p, topic, err);
}

__attribute__((noinline)) static int finish_plain(tickbus_publisher *p) {
    writer_after_commit(&p->writer);
    return finish(p, NULL, 0);
}

int tickbus_publish(tickbus_topic *topic, int kind, int64_t time, const void *data, size_t size) {
    tickbus_publisher *p = topic->publisher;
    if (!writer_is_plain(&p->writer, topic, (unsigned)kind, size) || !data) return publish_checked(topic, kind, time, data, size);
    if (__builtin_expect(time == TICKBUS_NOW, 0)) time = clock_wall();
    return writer_put(&p->writer, topic, (unsigned)kind, time, data, size) ? finish_plain(p) : 0;
}

int tickbus_claim(tickbus_topic *topic, size_t size, void **data) {
    int err = data ? writer_claim(&topic->publisher->writer, topic, size, data) : fail(TICKBUS_ERR_INVALID, "there is nowhere to put the claim");
    return err ? finish(topic->publisher, topic, err) : 0;
}

int tickbus_commit(tickbus_topic *topic, int kind, int64_t time, size_t size) {
    struct writer *w = &topic->publisher->writer;
    int err = check_kind(kind);
    if (w->claimant != topic) err = fail(TICKBUS_ERR_INVALID, "the topic has no claim to commit");
    else if (size > w->claimed) err = fail(TICKBUS_ERR_INVALID, "a commit of %zu bytes is larger than its claim of %zu", size, w->claimed);
    if (err) tickbus_abandon(topic);
    else err = writer_commit(w, (unsigned)kind, time == TICKBUS_NOW ? clock_wall() : time, size);
    return finish(topic->publisher, topic, err);
}

void tickbus_abandon(tickbus_topic *topic) {
    if (topic->publisher->writer.claimant == topic) writer_abandon(&topic->publisher->writer);
}

int tickbus_set_status(tickbus_topic *topic, int status, int reason) {
    tickbus_publisher *p = topic->publisher;
    for (uint8_t code = 0; code <= CODE_PENDING; code++)
        if (code_status(code).status == status && code_status(code).reason == reason)
            return finish(p, topic, writer_publish(&p->writer, topic, RECORD_STATUS, 0, &code, 1));
    return finish(p, topic, fail(TICKBUS_ERR_INVALID, "a publisher cannot set status %d with reason %d", status, reason));
}

/* The limits keep wild counts from taking seq round to 0. */
int tickbus_gap(tickbus_publisher *p, uint64_t lost) {
    if (lost > UINT64_C(1) << 48 || p->skipped + lost > UINT64_C(1) << 62)
        return finish(p, NULL, fail(TICKBUS_ERR_LIMIT, "a gap of %" PRIu64 " messages is over the limit of 2^48, or of 2^62 in all", lost));
    int err = writer_publish(&p->writer, NULL, RECORD_GAP, 0, &lost, sizeof lost);
    if (!err) p->skipped += lost;
    return finish(p, NULL, err);
}

int tickbus_synced(tickbus_publisher *p) { return finish(p, NULL, writer_publish(&p->writer, NULL, RECORD_SYNCED, 0, "", 0)); }

void tickbus_ready(tickbus_publisher *p) {
    futex *readiness = &p->writer.lane.header->readiness;
    if (*readiness != NOT_READY) return;
    *readiness = p->writer.seq <= 1 ? READY_AT_ONCE : READY_LATER;
    futex_wake(readiness);
}

void tickbus_beat(tickbus_publisher *p) { p->writer.lane.header->beats++; }
