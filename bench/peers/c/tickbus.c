/* tickbus's C client, through its public API. Its round trip is that of the Go worker:
 * images on 1,000 topics in turn, checked and answered in a spinning session's handler. */
#include "job.h"
#include "run.h"

#include <tickbus.h>

enum { TOPICS = 1000 };

static tickbus_session *session;
static tickbus_topic *topics[TOPICS];
static size_t turn, joined;
static uint64_t sent, sent_at, end;

static inline void must(int outcome) {
    if (outcome < 0) require(false, tickbus_last_error());
}

static inline tickbus_topic *next_topic(void) {
    if (++turn == TOPICS) turn = 0;
    return topics[turn];
}

/* Reports whether a message is part of a run, and not one of the first images. */
static inline bool is_timed(const tickbus_message *m) {
    if (m->kind != TICKBUS_IMAGE) return false;
    if (joined == TOPICS) return true;
    joined++;
    return false;
}

static void send_ping(void) {
    stamp(sent);
    tickbus_topic *topic = next_topic();
    sent_at = ticks();
    must(tickbus_publish(topic, TICKBUS_IMAGE, (int64_t)sent, body, job.size));
}

static void take_pong(void *context, const tickbus_message *m) {
    (void)context;
    if (!is_timed(m)) return;
    uint64_t n = check(m->data), now = ticks();
    require(n == sent, "an echo is out of order");
    if (n == LAST) {
        tickbus_stop(session);
        return;
    }
    sample(now - sent_at);
    outcome.messages = sent;
    sent = now > end ? LAST : sent + 1;
    send_ping();
}

static void take_ping(void *context, const tickbus_message *m) {
    (void)context;
    if (!is_timed(m)) return;
    uint64_t n = check(m->data);
    must(tickbus_publish(next_topic(), TICKBUS_IMAGE, m->time, m->data, m->size));
    if (n == LAST) tickbus_stop(session);
}

static void bus_open(void) {
    require(job.both_ways, "the C client has only the round trip");
    char name[256];
    tickbus_bus *bus;
    tickbus_publisher *publisher;
    must(tickbus_connect(NULL, &bus));
    snprintf(name, sizeof name, "%s %.200s", job.lead ? "ping" : "pong", job.dir);
    must(tickbus_publisher_open(bus, name, NULL, &publisher));
    for (int i = 0; i < TOPICS; i++) {
        snprintf(name, sizeof name, "T0.%03d", i);
        must(tickbus_publisher_topic(publisher, name, &topics[i]));
        must(tickbus_publish(topics[i], TICKBUS_IMAGE, TICKBUS_NOW, body, job.size));
    }
    snprintf(name, sizeof name, "%s %.200s", job.lead ? "pong" : "ping", job.dir);
    must(tickbus_session_open(bus, &(tickbus_session_options){.size = sizeof(tickbus_session_options), .wait = TICKBUS_SPIN}, &session));
    must(tickbus_subscribe(session, name, (const char *[]){"*"}, 1, job.lead ? take_pong : take_ping, NULL, NULL));
    while (joined < TOPICS) must(tickbus_poll(session, TICKBUS_FOREVER));
}

static void run(uint64_t length) {
    if (job.lead) {
        sent = 1;
        end = ticks() + length;
        send_ping();
    }
    must(tickbus_run(session));
}
