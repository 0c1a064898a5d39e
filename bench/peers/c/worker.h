/* The roles of a contender that is asked for each message. It defines bus_open,
 * bus_send, bus_receive and bus_release, and then includes this, so that the
 * compiler can inline them. */
#include "run.h"

static inline void send_number(uint64_t n) {
    stamp(n);
    bus_send(body);
}

static void ping(uint64_t length) {
    for (uint64_t sent = 1, end = ticks() + length;;) {
        stamp(sent);
        uint64_t start = ticks();
        bus_send(body);
        uint64_t n = check(bus_receive()), now = ticks();
        bus_release();
        require(n == sent, "an echo is out of order");
        if (n == LAST) return;
        sample(now - start);
        outcome.messages = sent;
        sent = now > end ? LAST : sent + 1;
    }
}

static void echo(void) {
    for (uint64_t n = 0; n != LAST; bus_release()) {
        const char *data = bus_receive();
        n = check(data);
        bus_send(data);
    }
}

static void flood(uint64_t length) {
    uint64_t start = ticks(), n = 0;
    while (ticks() < start + length)
        for (int i = 0; i < BURST; i++) send_number(++n);
    outcome.messages = n;
    outcome.ticks = ticks() - start;
    send_number(LAST);
}

static void count(void) {
    uint64_t start = 0, last = 0;
    for (;; last++) {
        uint64_t n = check(bus_receive());
        bus_release();
        if (n == LAST) break;
        require(n == last + 1, "a message is missing");
        if (n == 1) start = ticks();
    }
    outcome.messages = last;
    outcome.ticks = ticks() - start;
}

static void offer(uint64_t length) {
    for (uint64_t due = ticks(), end = due + length; due < end; due += job.interval, outcome.messages++) {
        while (ticks() < due) {}
        send_number(due);
    }
    send_number(LAST);
}

static void time_arrivals(void) {
    for (;; outcome.messages++) {
        uint64_t due = check(bus_receive()), now = ticks();
        bus_release();
        if (due == LAST) return;
        sample(now - due);
    }
}

static void run(uint64_t length) {
    if (job.both_ways) job.lead ? ping(length) : echo();
    else if (job.flood) job.lead ? flood(length) : count();
    else job.lead ? offer(length) : time_arrivals();
}
