#include "address.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "error.h"

static bool is_private(const char *directory) {
    struct stat info;
    return directory && !lstat(directory, &info) && S_ISDIR(info.st_mode) && !(info.st_mode & 077) && info.st_uid == geteuid();
}

/* The directory is checked, since in a shared /tmp someone else could have put a bus of their own there. */
static int default_socket(char path[PATH_MAX]) {
    const char *runtime = getenv("XDG_RUNTIME_DIR"), *temporary = getenv("TMPDIR");
    if (is_private(runtime)) snprintf(path, PATH_MAX, "%.1024s/tickbus", runtime);
    else snprintf(path, PATH_MAX, "%.1024s/tickbus-%u", temporary && *temporary ? temporary : "/tmp", geteuid());
    if (mkdir(path, 0700) && errno != EEXIST) return fail_errno("making the default socket's directory %s", path);
    if (!is_private(path))
        return fail(TICKBUS_ERR_DENIED, "%s must be a directory of your own with mode 0700; mend it, or give another address", path);
    strcat(path, "/bus.sock");
    return 0;
}

static bool is_host_and_port(const char *address) {
    const char *colon = strchr(address, ':');
    return colon && colon[1] && !strchr(address, '/') && !colon[1 + strspn(colon + 1, "0123456789")];
}

int address_resolve(const char *address, struct sockaddr_un *socket) {
    char path[PATH_MAX];
    if (!address || !*address) address = getenv("TICKBUS_ADDR");
    if (!address || !*address) {
        int err = default_socket(path);
        if (err) return err;
        address = path;
    } else if (strstr(address, "://") || strchr(address, ',') || !strncmp(address, "any:", 4) || *address == '@' || is_host_and_port(address)) {
        return fail(TICKBUS_ERR_UNSUPPORTED, "bus address \"%s\": the C client needs the path of one Unix socket", address);
    }
    *socket = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t size = strlen(address);
    if (size >= sizeof socket->sun_path)
        return fail(TICKBUS_ERR_INVALID, "a path of %zu bytes is over the limit of %zu for a Unix socket: %s", size, sizeof socket->sun_path - 1, address);
    memcpy(socket->sun_path, address, size);
    return 0;
}
