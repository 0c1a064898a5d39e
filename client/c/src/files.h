/* The library's descriptors, which a forked child must not keep. With a lifeline it would
 * hide that a publisher has closed, and with a socket or a slot that a reader has died. */
#pragma once

/* Keeps every thread from forking. Nothing may block meanwhile. */
void files_lock(void);
void files_unlock(void);

/* Takes a descriptor that was opened under the lock, and returns its number, which is never
 * that of a standard stream. It returns -1, with errno, if that is what it was given or none is free. */
int file_keep(int file);
/* Accepts -1. */
void file_close(int file);

static inline int file_keep_and_unlock(int file) {
    file = file_keep(file);
    files_unlock();
    return file;
}

/* Makes a call that opens one descriptor, and keeps that. */
#define FILE_FROM(call) (files_lock(), file_keep_and_unlock(call))
