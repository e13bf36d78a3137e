/* The listening socket. A lock file beside it tells a running daemon from a stale socket. */
#pragma once

#include <uv.h>

#include "protocol/error.h"

struct listener {
	bool is_open;
	const char *path;
	int lock;
	int socket;
	uv_poll_t poll;
	uv_timer_t pause;
	void (*accepted)(struct listener *listener, int fd);
};

bool listener_open(struct listener *listener, uv_loop_t *loop, const char *path,
                   void (*accepted)(struct listener *listener, int fd), struct error *err);
/* Also takes one that is zeroed, or that failed to open. */
void listener_close(struct listener *listener);
