/* The main loop of a C contender, speaking the protocol of package rig. A
 * contender defines bus_open, bus_send, bus_receive and bus_release, and then
 * includes this, so that the compiler can inline them.
 *
 * Arguments: lead|follow MODE SIZE CPU INTERVAL DIR */

#define LAST UINT64_MAX
enum { MAX_SAMPLES = 1 << 21, BURST = 256 };

static uint32_t samples[MAX_SAMPLES];
static _Alignas(64) char body[4096];
static struct { uint64_t messages, ticks; size_t samples; } outcome;

static inline void sample(uint64_t t) {
    if (outcome.samples < MAX_SAMPLES) samples[outcome.samples++] = t > UINT32_MAX ? UINT32_MAX : (uint32_t)t;
}

static inline void stamp(uint64_t n) {
    for (size_t at = 0; at + 16 <= job.size; at += 64) memcpy(body + at, &n, 8);
    memcpy(body + job.size - 8, &n, 8);
}

static inline uint64_t check(const char *data) {
    uint64_t n, word, differs;
    memcpy(&n, data, 8);
    memcpy(&word, data + job.size - 8, 8);
    differs = n ^ word;
    for (size_t at = 64; at + 16 <= job.size; at += 64) {
        memcpy(&word, data + at, 8);
        differs |= n ^ word;
    }
    require(!differs, "a message is torn");
    return n;
}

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

int main(int argc, char **argv) {
    require(argc == 7, "wrong arguments");
    const char *mode = argv[2];
    int cpu = atoi(argv[4]);
    job.lead = !strcmp(argv[1], "lead");
    job.both_ways = !strcmp(mode, "roundtrip");
    job.flood = !strcmp(mode, "throughput");
    job.size = strtoul(argv[3], NULL, 10);
    job.interval = strtoull(argv[5], NULL, 10);
    job.dir = argv[6];
    require(job.size >= 16 && job.size <= sizeof body, "the size is not 16 to 4096");
    bus_open(); /* before pinning, so that a library's own threads are free to move */
    if (cpu >= 0) {
        cpu_set_t set;
        CPU_ZERO(&set);
        CPU_SET(cpu, &set);
        require(!sched_setaffinity(0, sizeof set, &set), "cannot pin");
    }
    memset(samples, 1, sizeof samples);
    puts("ready");
    for (uint64_t warm, length; !fflush(stdout) && scanf("%" SCNu64 " %" SCNu64, &warm, &length) == 2;) {
        for (warm += ticks(); ticks() < warm;) {}
        memset(&outcome, 0, sizeof outcome);
        if (job.both_ways) job.lead ? ping(length) : echo();
        else if (job.flood) job.lead ? flood(length) : count();
        else job.lead ? offer(length) : time_arrivals();
        printf("{\"messages\":%" PRIu64 ",\"ticks\":%" PRIu64 ",\"samples\":%zu}\n", outcome.messages, outcome.ticks, outcome.samples);
        fwrite(samples, sizeof *samples, outcome.samples, stdout);
    }
    return 0;
}
