/* Connections, and requests whose replies the caller takes by their ids. */
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/json_text.h"
#include "client/lib/kernels.h"

const char *gpud_version(void)
{
	return PACKAGE_VERSION;
}

static struct gpud *finish_opening(struct gpud *gpud)
{
	connection_init(&gpud->connection);
	staging_init(&gpud->staging, &gpud->connection);
	gpud->cache.connection = &gpud->connection;
	gpud->process = getpid();
	return gpud;
}

struct gpud *gpud_connect(const char *path)
{
	struct gpud *gpud = allocate(sizeof(*gpud));

	client_connect(&gpud->connection.client, path, &gpud->connection.failure);
	return finish_opening(gpud);
}

struct gpud *gpud_start_with(const char *program, const char *const *flags)
{
	struct gpud *gpud = allocate(sizeof(*gpud));

	client_start_daemon(&gpud->connection.client, program ?: "gpud", flags,
	                    &gpud->connection.failure);
	return finish_opening(gpud);
}

struct gpud *gpud_start(const char *program)
{
	return gpud_start_with(program, NULL);
}

const char *gpud_failure(const struct gpud *gpud)
{
	return gpud->connection.has_failed ? gpud->connection.failure.message : NULL;
}

int gpud_fd(const struct gpud *gpud)
{
	return gpud->connection.client.fd;
}

short gpud_events(const struct gpud *gpud)
{
	return client_events(&gpud->connection.client);
}

void gpud_trim(struct gpud *gpud)
{
	connection_lock(&gpud->connection);
	staging_trim(&gpud->staging);
	connection_unlock(&gpud->connection);
}

/* In a forked child, any thread may have been in the middle of anything. */
static bool is_inherited(const struct gpud *gpud)
{
	return gpud->process != getpid();
}

void gpud_hang_up(struct gpud *gpud)
{
	struct connection *connection = &gpud->connection;
	struct error reason;

	if (is_inherited(gpud)) {
		close(connection->client.fd);
		connection->client.fd = -1;
		return;
	}
	error_format(&reason, ERR_INTERNAL, "the client has been closed");
	connection_lock(connection);
	connection_fail(connection, &reason);
	staging_close(&gpud->staging);
	client_reap_daemon(&connection->client);
	connection_unlock(connection);
}

void gpud_close(struct gpud *gpud)
{
	if (!gpud)
		return;
	gpud_hang_up(gpud);
	if (is_inherited(gpud))
		return;
	kernels_free(gpud);
	cache_free(&gpud->cache);
	failures_rest(&gpud->failures);
	connection_forget(&gpud->connection, &gpud->roll_call);
	connection_free(&gpud->connection);
	bytes_free(&gpud->key);
	bytes_free(&gpud->frame);
	free(gpud);
}

static uint64_t send_request(struct gpud *gpud, const char *method, const cJSON *params,
                             const struct error *refusal)
{
	struct connection *connection = &gpud->connection;
	uint64_t errors_read = failures_cap(&gpud->failures, connection_errors_read(connection));
	uint64_t id = connection_send(
	        connection,
	        &(struct request){method, params, errors_read,
	                          (struct receiver){connection_deliver, connection}, refusal});

	connection_promise(connection, id);
	return id;
}

uint64_t gpud_send(struct gpud *gpud, const char *method, const char *params)
{
	struct inputs *inputs = &gpud->connection.inputs;
	struct error err;
	cJSON *tree = params ? json_from_text(params, &err) : NULL;

	connection_lock(&gpud->connection);
	inputs_stamp(inputs, tree);
	if (tree && method && !strcmp(method, "detach"))
		inputs_detach(inputs, json_text(tree, "region"));
	uint64_t id = send_request(gpud, method, tree, params && !tree ? &err : NULL);
	connection_unlock(&gpud->connection);
	cJSON_Delete(tree);
	return id;
}

uint64_t gpud_attach(struct gpud *gpud, const char *region, int fd)
{
	cJSON *params = connection_params("region", region ?: "");
	struct error err;

	connection_lock(&gpud->connection);
	bool is_passed = connection_pass(&gpud->connection, fd, &err);
	uint64_t id =
	        send_request(gpud, "attach", is_passed ? params : NULL, is_passed ? NULL : &err);
	if (is_passed && region && *region)
		inputs_attach(&gpud->connection.inputs, region, fd, id);
	connection_unlock(&gpud->connection);
	cJSON_Delete(params);
	return id;
}

/* With nothing awaited it still looks, so that a poll learns of the daemon's end. */
struct gpud_reply *gpud_receive(struct gpud *gpud, int timeout_ms)
{
	struct connection *connection = &gpud->connection;
	uint64_t deadline = connection_deadline(timeout_ms);

	connection_lock(connection);
	while (!connection->arrived &&
	       connection_await(connection, connection->n_promised ? deadline : 0))
		continue;
	struct gpud_reply *reply = connection_hand_over(connection, connection->arrived);
	connection_unlock(connection);
	return reply;
}

static struct gpud_reply *find_promised(const struct connection *connection, uint64_t id)
{
	struct gpud_reply *reply = connection_find(connection->awaited, id);

	return reply && reply->is_promised ? reply : NULL;
}

struct gpud_reply *gpud_wait_for(struct gpud *gpud, uint64_t id, int timeout_ms)
{
	struct connection *connection = &gpud->connection;
	uint64_t deadline = connection_deadline(timeout_ms);
	struct error err;

	connection_lock(connection);
	while (find_promised(connection, id) && connection_await(connection, deadline))
		continue;
	bool is_awaited = find_promised(connection, id);
	struct gpud_reply *reply =
	        connection_hand_over(connection, connection_find(connection->arrived, id));
	connection_unlock(connection);
	if (reply || is_awaited)
		return reply;
	error_format(&err, ERR_INVALID, "no request has this id, or its reply was taken already");
	return reply_refuse(&err);
}

struct gpud_reply *gpud_wait(struct gpud *gpud, uint64_t id)
{
	struct gpud_reply *reply;

	while (!(reply = gpud_wait_for(gpud, id, -1)))
		continue;
	return reply;
}

void gpud_discard(struct gpud *gpud, uint64_t id)
{
	struct connection *connection = &gpud->connection;

	connection_lock(connection);
	struct gpud_reply *reply = find_promised(connection, id);
	if (reply) {
		reply->is_promised = false;
		connection->n_promised--;
		reply->is_discarded = true;
	}
	gpud_reply_free(connection_hand_over(connection, connection_find(connection->arrived, id)));
	connection_unlock(connection);
}

struct gpud_reply *gpud_call(struct gpud *gpud, const char *method, const char *params)
{
	return gpud_wait(gpud, gpud_send(gpud, method, params));
}
