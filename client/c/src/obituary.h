/* Has the kernel mark the life word of each of a bus's lanes when the process dies,
 * which it does before it frees the process's memory or closes its descriptors. */
#pragma once
#include "lane.h"

/* The kernel's struct robust_list_head. It finds each word at one offset from its entry,
 * so an entry lies in the private margin just in front of its lane. */
struct obituaries {
    struct obituary {
        _Atomic(struct obituary *) next;
    } list;
    long offset;
    void *pending;
    uint32_t owner; /* a thread id, or 0 if the kernel refused */
};

/* Makes the calling thread the owner. It must hold no robust mutex, and outlive the lanes. */
void obituaries_own(struct obituaries *);
void obituaries_add(struct obituaries *, const struct lane *);
/* Must come before the lane is closed. */
void obituaries_remove(struct obituaries *, const struct lane *);
