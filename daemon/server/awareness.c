#include "daemon/server/awareness.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "daemon/server/connection.h"
#include "daemon/server/server.h"

/* A client that sends several requests before it reads must get the rest in ahead of an error,
 * or they would pass for sent in knowledge of it. */
enum { QUIET_MS = 10 };

static void end_quiet(uv_timer_t *timer)
{
	struct server *server = timer->data;
	struct connection *connection;
	bool is_needed = false;

	DL_FOREACH (server->connections, connection) {
		uint64_t *until = &connection->awareness.quiet_until;

		if (*until && *until <= uv_now(timer->loop)) {
			*until = 0;
			connection_resume(connection);
		}
		is_needed |= *until != 0;
	}
	if (!is_needed)
		uv_timer_stop(timer);
}

void awareness_await(struct connection *connection)
{
	struct awareness *awareness = &connection->awareness;
	uv_timer_t *quiet = &connection->server->quiet;

	if (connection->fd >= 0 && !awareness->is_awaited && !awareness->is_counted) {
		awareness->quiet_until = uv_now(quiet->loop) + QUIET_MS;
		if (!uv_is_active((uv_handle_t *)quiet))
			uv_timer_start(quiet, end_quiet, QUIET_MS, QUIET_MS);
	}
	awareness->is_awaited = true;
}

static void close_horizons(struct connection *connection, uint64_t horizon)
{
	connection->awareness.is_awaited = false;
	resources_close_horizons(&connection->resources, horizon);
}

static int socket_queue(const struct connection *connection, unsigned long which)
{
	int size = 0;

	ioctl(connection->fd, which, &size);
	return size;
}

void awareness_watch(struct connection *connection)
{
	struct awareness *awareness = &connection->awareness;

	if (!awareness->is_awaited || awareness->is_counted)
		return;

	uint64_t sent = connection->n_received + socket_queue(connection, SIOCINQ);
	if (connection->output.size || socket_queue(connection, SIOCOUTQ))
		awareness->sent_blind = sent;
	else
		close_horizons(connection, awareness->sent_blind);
}

void awareness_note_count(struct connection *connection, uint64_t count, uint64_t offset)
{
	struct awareness *awareness = &connection->awareness;

	awareness->is_counted = true;
	if (awareness->is_awaited && count >= awareness->n_errors_sent)
		close_horizons(connection, offset);
}
