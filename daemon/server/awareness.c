#include "daemon/server/awareness.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "daemon/server/connection.h"
#include "daemon/server/server.h"

enum { MAX_INTERVAL_MS = 200 };

void awareness_await(struct connection *connection)
{
	struct awareness *awareness = &connection->awareness;

	awareness->is_awaited = true;
	awareness->error_is_due = !awareness->is_counted;
	awareness->held_at = NOTHING_HELD;
}

void awareness_note_reply(struct connection *connection)
{
	struct awareness *awareness = &connection->awareness;

	if (!awareness->error_is_due)
		return;
	awareness->error_is_due = false;
	awareness->held_at = connection->output.n_added - 1;
	awareness->held_since = uv_now(&connection->server->loop);
}

static bool is_held_up(const struct connection *connection)
{
	return connection->output.n_sent == connection->awareness.held_at;
}

static void close_horizons(struct connection *connection, uint64_t horizon)
{
	connection->awareness.is_awaited = connection->awareness.error_is_due = false;
	connection->awareness.held_at = NOTHING_HELD;
	resources_close_horizons(&connection->resources, horizon);
}

static int socket_queue(const struct connection *connection, unsigned long which)
{
	int size = 0;

	ioctl(connection->fd, which, &size);
	return size;
}

static void look_again(uv_timer_t *timer)
{
	struct server *server = timer->data;
	struct connection *connection;

	DL_FOREACH (server->connections, connection)
		if (is_held_up(connection))
			connection_resume(connection);
}

/* No event tells that a client has read all, so the daemon looks, ever more rarely. */
void awareness_watch(struct connection *connection)
{
	uv_timer_t *timer = &connection->server->reader_watch;

	if (!is_held_up(connection))
		return;
	if (connection->input_ended || !socket_queue(connection, SIOCOUTQ)) {
		close_horizons(connection,
		               connection->n_received + socket_queue(connection, SIOCINQ));
		return;
	}
	uint64_t interval = MIN(1 + (uv_now(timer->loop) - connection->awareness.held_since) / 8,
	                        MAX_INTERVAL_MS);
	if (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > interval)
		uv_timer_start(timer, look_again, interval, 0);
}

void awareness_note_count(struct connection *connection, uint64_t count, uint64_t offset)
{
	struct awareness *awareness = &connection->awareness;

	awareness->is_counted = true;
	if (awareness->is_awaited && count >= awareness->n_errors_sent)
		close_horizons(connection, offset);
}
