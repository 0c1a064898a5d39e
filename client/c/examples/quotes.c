/* Prints a market feed's levels and trades, until it is interrupted.
 *
 * Usage: quotes FEED PATTERN... */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <tickbus.h>
#include <tickbus_market.h>

static tickbus_session *session;

static void stop(int number) {
    (void)number;
    tickbus_stop(session);
}

static void print_size_at(const char *what, tickbus_decimal size, tickbus_decimal price) {
    char size_text[TICKBUS_DECIMAL_TEXT], price_text[TICKBUS_DECIMAL_TEXT];
    printf(" %s %s @ %s", what, tickbus_decimal_text(size, size_text), tickbus_decimal_text(price, price_text));
}

static int print_levels(const tickbus_message *m) {
    tickbus_levels levels;
    int err = tickbus_levels_decode(m->data, m->size, &levels);
    printf(m->kind == TICKBUS_IMAGE ? " book" : " change");
    for (size_t i = 0; i < levels.bids + levels.asks; i++) {
        tickbus_level level = i < levels.bids ? tickbus_levels_bid(&levels, i) : tickbus_levels_ask(&levels, i - levels.bids);
        print_size_at(i < levels.bids ? "bid" : "ask", level.size, level.price);
    }
    return err;
}

static int print_trade(const tickbus_message *m) {
    tickbus_trade trade;
    int err = tickbus_trade_decode(m->data, m->size, &trade);
    if (!err) print_size_at("trade", trade.size, trade.price);
    return err;
}

static void print(void *context, const tickbus_message *m) {
    (void)context;
    int err = 0;
    printf("%s", m->topic_size ? m->topic : m->feed);
    switch (m->kind) {
    case TICKBUS_IMAGE:
    case TICKBUS_DELTA: err = print_levels(m); break;
    case TICKBUS_EVENT: err = print_trade(m); break;
    case TICKBUS_STATUS: printf(" status"); break;
    case TICKBUS_GAP: printf(" gap of %" PRIu64 "; trust nothing until synced", m->lost); break;
    case TICKBUS_SYNCED: printf(" synced"); break;
    }
    if (err) printf(": %s", tickbus_last_error());
    puts(m->status == TICKBUS_LIVE ? "" : " (not live)");
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: quotes FEED PATTERN...\n", stderr);
        return 2;
    }
    tickbus_bus *bus;
    if (tickbus_connect(NULL, &bus) || tickbus_session_open(bus, NULL, &session) ||
        tickbus_subscribe(session, argv[1], (const char *const *)argv + 2, (size_t)argc - 2, print, NULL, NULL)) {
        fprintf(stderr, "quotes: %s\n", tickbus_last_error());
        tickbus_close(bus);
        return 1;
    }
    signal(SIGINT, stop);
    while (tickbus_run(session)) fprintf(stderr, "quotes: %s\n", tickbus_last_error()); /* one source is unreadable */
    signal(SIGINT, SIG_DFL);
    return tickbus_close(bus);
}
