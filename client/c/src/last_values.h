/* The final states that the distributor keeps of publishers that have gone, by topic. */
#pragma once
#include "subscription.h"

/* Both give the values to the watch's loop as a task, and run under the bus's mutex. The first waits for them. */
int last_values_fetch(tickbus_subscription *);
void last_values_start_fetch(tickbus_subscription *);

void last_value_deliver(const struct map_entry *value, const tickbus_subscription *);
void last_values_remove(struct map *, const char *topic, size_t size);
void last_values_clear(struct map *);
