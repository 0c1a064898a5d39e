#include "obituary.h"

#include <sys/syscall.h>
#include <unistd.h>

static struct obituary *obituary_of(const struct lane *lane) { return (struct obituary *)(void *)lane->bytes - 1; }

void obituaries_own(struct obituaries *o) {
    o->list.next = &o->list;
    o->offset = sizeof(struct obituary) + offsetof(struct lane_header, life);
    if (!syscall(SYS_set_robust_list, o, offsetof(struct obituaries, owner))) o->owner = (uint32_t)syscall(SYS_gettid);
}

void obituaries_add(struct obituaries *o, const struct lane *lane) {
    /* Readers cannot write the word to say that they wait, so it always says so. */
    if (o->owner) lane->header->life = o->owner | LIFE_WAITERS;
    obituary_of(lane)->next = o->list.next;
    o->list.next = obituary_of(lane);
}

void obituaries_remove(struct obituaries *o, const struct lane *lane) {
    struct obituary *before = &o->list;
    while (before->next != obituary_of(lane)) before = before->next;
    before->next = obituary_of(lane)->next;
}
