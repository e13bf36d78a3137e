/* Replies on their way to a socket. Large ones are taken over, not copied. A zeroed one is empty.
 */
#pragma once

#include "base/bytes.h"
#include "daemon/loop/users.h"

struct outbox {
	struct chunk *chunks;
	size_t sent; /* of the first */
	size_t size; /* of all, which are freed whole */
};

/* Takes over a descriptor, which goes with the first byte of the reply that is added next. */
void outbox_pass(struct outbox *outbox, int fd);
/* Empties `reply`. */
void outbox_add(struct outbox *outbox, struct bytes *reply);
/* Sends what the socket takes at once. Returns false if the client has gone. */
bool outbox_send(struct outbox *outbox, int socket, struct user *user);
void outbox_free(struct outbox *outbox, struct user *user);
