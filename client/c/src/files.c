#include "files.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "array.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(bool) kept; /* by descriptor */

static void lock(void) { pthread_mutex_lock(&mutex); }

void files_unlock(void) { pthread_mutex_unlock(&mutex); }

static void close_all_in_child(void) {
    for (size_t file = 0; file < kept.count; file++)
        if (kept.items[file]) close((int)file);
    kept.count = 0;
    files_unlock();
}

static void watch_forks(void) { pthread_atfork(lock, files_unlock, close_all_in_child); }

void files_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
}

int file_keep(int file) {
    if (file >= 0 && file <= STDERR_FILENO) { /* the program has closed it, but may still print to it */
        int standard = file;
        file = fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(standard);
    }
    if (file < 0) return file;
    while (kept.count <= (size_t)file) array_push(&kept, false);
    kept.items[file] = true;
    return file;
}

void file_close(int file) {
    if (file < 0) return;
    files_lock();
    kept.items[file] = false;
    close(file);
    files_unlock();
}
