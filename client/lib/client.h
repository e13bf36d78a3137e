/* The socket to a daemon: lines out and lines in. Requests are queued, and go out while replies
 * are awaited, so neither side can block the other. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/lines.h"

struct client {
	int fd;
	pid_t daemon; /* a private one, or 0 */
	uint64_t last_id;
	uint64_t n_lines; /* requests so far */
	struct bytes output;
	size_t output_sent;
	struct bytes passing; /* descriptors that wait in `output` */
	struct lines input;
	struct bytes received; /* descriptors, as ints, that no reply has claimed yet */
};

/* With no `path`, uses the default socket. */
bool client_connect(struct client *client, const char *path, struct error *err);
/* Starts a daemon that serves this client alone. `program` is a path, or a name on the PATH. */
bool client_start_daemon(struct client *client, const char *program, const char *const *flags,
                         struct error *err);
/* Ends the conversation, and drops what is unsent. The descriptor stays, for whoever polls it. */
void client_hang_up(struct client *client);
/* Waits for a private daemon to exit, once that has been hung up on. */
void client_reap_daemon(struct client *client);
void client_close(struct client *client);

/* Passes a copy of the descriptor with the next request. */
bool client_pass(struct client *client, int fd, struct error *err);
/* `params` is JSON on one line, or empty. Returns the request's id. */
uint64_t client_send(struct client *client, const char *method, struct span params,
                     uint64_t errors_read);

/* Sends a blank line, unless there is something else to send. */
void client_wake_daemon(struct client *client);
/* Sends what the socket takes now. */
void client_flush(struct client *client);
/* What to poll() the socket for. */
short client_events(const struct client *client);

enum client_event { CLIENT_REPLY, CLIENT_NOTHING, CLIENT_FAILED };

/* Never waits. The reply lasts until the next call. */
enum client_event client_receive(struct client *client, char **line, size_t *length,
                                 struct error *err);
/* The oldest descriptor that has come, for the caller to close. Or -1. */
int client_take_descriptor(struct client *client);
