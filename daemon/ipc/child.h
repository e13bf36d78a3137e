/* A child's side of its life with the daemon. These calls block.
 * Whatever a child writes to its standard output or error lands in the daemon's log. */
#pragma once

#include "daemon/ipc/link.h"

/* Opens the link, and asks for a signal when the daemon dies. Exits if no daemon started it. */
struct link *child_start(int death_signal);

enum child_event { CHILD_MESSAGE, CHILD_TIMED_OUT, CHILD_DISMISSED };

/* Waits for a message, which lasts until the next call. A negative timeout never ends. */
enum child_event child_receive(struct link *link, int timeout_ms, struct message *message);

/* Returns once the whole message is in the ring, where it outlives a crash. */
void child_send(struct link *link, enum message_type type, struct span body);
