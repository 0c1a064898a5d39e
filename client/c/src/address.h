/* Where the distributor's socket is. */
#pragma once
#include <sys/un.h>

/* Resolves an address. NULL or "" is $TICKBUS_ADDR, or else the user's default socket. */
int address_resolve(const char *address, struct sockaddr_un *);
