/* ZeroMQ over ipc, with no high-water marks. An XPUB socket hears of the
 * subscription, so nothing is sent too early. The reader blocks, since a spinning
 * one takes a CPU from the I/O threads. */
#include "job.h"

#include <zmq.h>

static void *out, *in;
static zmq_msg_t taken;

static void *open_socket(void *context, int type, bool leaders) {
    char address[256];
    int unlimited = 0, soon = 1;
    void *socket = zmq_socket(context, type);
    snprintf(address, sizeof address, "ipc://%s/%s", job.dir, leaders ? "ping" : "pong");
    zmq_setsockopt(socket, ZMQ_SNDHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RCVHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &soon, sizeof soon);
    require(!(type == ZMQ_XPUB ? zmq_bind : zmq_connect)(socket, address), "cannot open a ZeroMQ socket");
    return socket;
}

static void bus_open(void) {
    char subscription;
    void *context = zmq_ctx_new();
    out = open_socket(context, ZMQ_XPUB, job.lead);
    in = open_socket(context, ZMQ_SUB, !job.lead);
    zmq_setsockopt(in, ZMQ_SUBSCRIBE, "", 0);
    zmq_msg_init(&taken);
    require(zmq_recv(out, &subscription, 1, 0) == 1, "no subscription came");
}

static inline void bus_send(const char *data) { require(zmq_send(out, data, job.size, 0) >= 0, "zmq_send failed"); }

static inline const char *bus_receive(void) {
    require(zmq_msg_recv(&taken, in, 0) == (int)job.size, "zmq_msg_recv failed");
    return zmq_msg_data(&taken);
}

static inline void bus_release(void) {}

#include "worker.h"
