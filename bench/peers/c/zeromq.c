/* ZeroMQ over ipc, or with -DTCP over loopback, with no high-water marks. An XPUB socket hears of the
 * subscription, so nothing is sent too early. The reader blocks, since a spinning
 * one takes a CPU from the I/O threads. */
#include "job.h"

#include <zmq.h>

static void *out, *in;
static zmq_msg_t taken;

#ifdef TCP
/* The side that binds lets the kernel choose a port, and leaves its address in a link. */
static int attach(void *socket, bool binds, const char *path) {
    char address[256] = {0};
    size_t size = sizeof address;
    if (binds)
        return zmq_bind(socket, "tcp://127.0.0.1:*") || zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, address, &size) || symlink(address, path);
    while (readlink(path, address, size - 1) < 0)
        usleep(1000);
    return zmq_connect(socket, address);
}
#else
static int attach(void *socket, bool binds, const char *path) {
    char address[272];
    snprintf(address, sizeof address, "ipc://%s", path);
    return (binds ? zmq_bind : zmq_connect)(socket, address);
}
#endif

static void *open_socket(void *context, int type, bool leaders) {
    char path[256];
    int unlimited = 0, soon = 1;
    void *socket = zmq_socket(context, type);
    snprintf(path, sizeof path, "%s/%s", job.dir, leaders ? "ping" : "pong");
    zmq_setsockopt(socket, ZMQ_SNDHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RCVHWM, &unlimited, sizeof unlimited);
    zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &soon, sizeof soon);
    require(!attach(socket, type == ZMQ_XPUB, path), "cannot open a ZeroMQ socket");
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
