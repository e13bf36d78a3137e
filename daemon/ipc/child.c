#include "daemon/ipc/child.h"

#include <err.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>

struct link *child_start(int death_signal)
{
	struct error error;

	prctl(PR_SET_PDEATHSIG, death_signal);

	struct link *link = link_join(LINK_SOCKET_FD, LINK_MEMORY_FD, &error);
	if (!link)
		errx(EXIT_FAILURE, "only gpud starts this program (%s)", error.message);
	return link;
}

enum child_event child_receive(struct link *link, int timeout_ms, struct message *message)
{
	struct pollfd socket = {.fd = link_socket(link), .events = POLLIN};
	uint64_t active_at = monotonic_ns();

	for (;;) {
		enum link_status status = link_receive(link, SIZE_MAX / 2, message);

		if (status == LINK_MESSAGE)
			return CHILD_MESSAGE;
		if (status == LINK_CORRUPT)
			return CHILD_DISMISSED;
		if (status == LINK_PARTIAL) {
			active_at = monotonic_ns();
		} else if (monotonic_ns() - active_at < LINK_POLL_NS) {
			sched_yield();
		} else if (link_prepare_sleep(link)) {
			if (poll(&socket, 1, timeout_ms) == 0)
				return CHILD_TIMED_OUT;
			if (!link_wake(link))
				return CHILD_DISMISSED;
		}
	}
}

void child_send(struct link *link, enum message_type type, struct span body)
{
	struct pollfd socket = {.fd = link_socket(link), .events = POLLIN};

	link_send(link, type, NULL, body);
	while (link_has_backlog(link)) {
		if (link_flush(link))
			continue;
		if (link_prepare_wait_for_room(link))
			poll(&socket, 1, -1);
		if (!link_wake(link))
			return;
	}
}
