/* iceoryx 2: lossless, with its longest queue, and a reader that polls. */
#include "job.h"

#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>

static iox_pub_storage_t pub_storage;
static iox_sub_storage_t sub_storage;
static iox_pub_t pub;
static iox_sub_t sub;
static const void *taken;

static void bus_close(void) {
    iox_sub_deinit(sub);
    iox_pub_deinit(pub);
}

static void bus_open(void) {
    char name[32];
    const char *instance = strrchr(job.dir, '/') + 1;
    snprintf(name, sizeof name, "tickbus-bench-%d", getpid());
    iox_set_loglevel(Iceoryx_LogLevel_Error);
    iox_runtime_init(name);

    iox_sub_options_t sub_options;
    iox_sub_options_init(&sub_options);
    sub_options.queueCapacity = 256;
    sub_options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
    sub = iox_sub_init(&sub_storage, "bench", instance, job.lead ? "pong" : "ping", &sub_options);

    iox_pub_options_t pub_options;
    iox_pub_options_init(&pub_options);
    pub_options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
    pub = iox_pub_init(&pub_storage, "bench", instance, job.lead ? "ping" : "pong", &pub_options);
    atexit(bus_close);
    while (!iox_pub_has_subscribers(pub)) usleep(1000);
}

static inline void bus_send(const char *data) {
    void *chunk;
    require(iox_pub_loan_chunk(pub, &chunk, (uint32_t)job.size) == AllocationResult_SUCCESS, "iceoryx has no chunk to lend");
    memcpy(chunk, data, job.size);
    iox_pub_publish_chunk(pub, chunk);
}

static inline const char *bus_receive(void) {
    while (iox_sub_take_chunk(sub, &taken) != ChunkReceiveResult_SUCCESS) {}
    return taken;
}

static inline void bus_release(void) { iox_sub_release_chunk(sub, taken); }

#include "worker.h"
