/* Starts, watches and kills the daemon's children, and carries their messages. */
#pragma once

#include "daemon/ipc/link.h"
#include "daemon/loop/poller.h"
#include "protocol/tool.h"

/* One of NVIDIA's tools, which starts each child as its own. */
struct wrapper {
	enum tool tool;
	char **command; /* ends with NULL; the child's command line is added to it */
	int output;     /* the descriptor that the tool and the child write to */
};

struct supervisor {
	uv_loop_t *loop;
	struct poller *poller;
	size_t max_message_bytes;
	const struct wrapper *wrapper; /* or NULL */
};

struct child_events {
	/* Returns false for a message that makes no sense, and the child is then killed. */
	bool (*message)(void *owner, struct message message);
	/* The last event, after all of the child's messages. `signal` is 0 for a plain exit. */
	void (*exited)(void *owner, int status, int signal);
};

/* Where a child's program is, for free(). */
char *supervisor_program_path(const char *name);

/* Where each child gets a folder of its own, which goes when the child does. */
const char *supervisor_parent_folder(void);

/* The program's arguments are that folder and `argument`. The child is freed after its `exited`
 * event. */
struct child *child_spawn(struct supervisor *supervisor, const char *name, const char *argument,
                          const struct child_events *events, void *owner, struct error *err);
void child_post(struct child *child, enum message_type type, struct span head, struct span body);
/* For a body that may be large. Call child_recall() before it is freed. */
void child_lend(struct child *child, enum message_type type, struct span head, struct span body);
void child_recall(struct child *child, struct span body);
/* Delivers the messages that have come, without waiting for the loop to notice them. */
void child_poll(struct child *child);
/* No more messages are delivered. A wrapper gets a while to finish its report. */
void child_kill(struct child *child);

struct link *child_link(const struct child *child);
int child_pid(const struct child *child);

/* Such as "was ended by SIGSEGV", for free(). */
char *child_describe_exit(int status, int signal);
