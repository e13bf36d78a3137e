#include "client/lib/connection.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/lib/json_text.h"

const char *gpud_version(void)
{
	return PACKAGE_VERSION;
}

struct gpud *gpud_connect(const char *path)
{
	struct gpud *gpud = allocate(sizeof(*gpud));

	gpud->has_failed = !client_connect(&gpud->client, path, &gpud->failure);
	return gpud;
}

struct gpud *gpud_start(const char *program)
{
	struct gpud *gpud = allocate(sizeof(*gpud));

	gpud->has_failed = !client_start_daemon(&gpud->client, program ?: "gpud", &gpud->failure);
	return gpud;
}

const char *gpud_failure(const struct gpud *gpud)
{
	return gpud->has_failed ? gpud->failure.message : NULL;
}

int gpud_fd(const struct gpud *gpud)
{
	return gpud->client.fd;
}

short gpud_events(const struct gpud *gpud)
{
	return client_events(&gpud->client);
}

static void put(struct gpud_reply **table, struct gpud_reply *reply)
{
	HASH_ADD(hh, *table, id, sizeof(reply->id), reply);
}

static struct gpud_reply *find(struct gpud_reply *table, uint64_t id)
{
	struct gpud_reply *reply;

	HASH_FIND(hh, table, &id, sizeof(id), reply);
	return reply;
}

static struct gpud_reply *take(struct gpud_reply **table, struct gpud_reply *reply)
{
	if (reply)
		HASH_DEL(*table, reply);
	return reply;
}

static void fail_awaited(struct gpud *gpud)
{
	while (gpud->awaited) {
		if (!gpud->awaited->json)
			reply_fail(gpud->awaited, &gpud->failure);
		put(&gpud->arrived, take(&gpud->awaited, gpud->awaited));
	}
}

void gpud_close(struct gpud *gpud)
{
	if (!gpud)
		return;
	client_close(&gpud->client);
	inputs_free(&gpud->inputs);
	staging_close(&gpud->staging);
	while (gpud->awaited)
		gpud_reply_free(take(&gpud->awaited, gpud->awaited));
	while (gpud->arrived)
		gpud_reply_free(take(&gpud->arrived, gpud->arrived));
	free(gpud);
}

/* The caller has read an error once it has taken it, however long ago it came. The count covers the
 * first so many errors, so it stops at one that is untaken, even if later ones have been taken. */
static uint64_t count_errors_read(const struct gpud *gpud)
{
	return gpud->untaken_errors ? gpud->untaken_errors->error - 1 : gpud->n_errors;
}

static uint64_t send_request(struct gpud *gpud, const char *method, const cJSON *params,
                             uint64_t errors_read, const struct error *refusal)
{
	struct gpud_reply *reply = refusal ? reply_refuse(refusal) : allocate(sizeof(*reply));
	char *text = params ? json_to_text(params) : NULL;
	struct span line = {text, text ? strlen(text) : 0};
	uint64_t id = gpud->has_failed
	                      ? ++gpud->client.last_id
	                      : client_send(&gpud->client, method ?: "", line, errors_read);

	free(text);
	reply->id = id;
	put(&gpud->awaited, reply);
	if (gpud->has_failed)
		fail_awaited(gpud);
	else
		client_flush(&gpud->client);
	return id;
}

/* In the place of a request that fails here, the daemon gets one that it cannot read. It then
 * fails the jobs behind it that would have computed on stale data. */
static uint64_t send_refused(struct gpud *gpud, const struct error *refusal)
{
	return send_request(gpud, "", NULL, 0, refusal);
}

uint64_t connection_send(struct gpud *gpud, const char *method, const cJSON *params)
{
	if (method && !strcmp(method, "detach"))
		inputs_detach(&gpud->inputs, json_text(params, "region"));
	return send_request(gpud, method, params, count_errors_read(gpud), NULL);
}

uint64_t connection_submit_independent(struct gpud *gpud, const cJSON *job)
{
	/* There cannot be more errors than requests. */
	return send_request(gpud, "submit", job, gpud->client.last_id, NULL);
}

uint64_t gpud_send(struct gpud *gpud, const char *method, const char *params)
{
	struct error err;
	cJSON *tree = params ? json_from_text(params, &err) : NULL;

	if (params && !tree)
		return send_refused(gpud, &err);
	inputs_stamp(&gpud->inputs, tree);
	uint64_t id = connection_send(gpud, method, tree);
	cJSON_Delete(tree);
	return id;
}

static uint64_t send_about_region(struct gpud *gpud, const char *method, const char *region)
{
	cJSON *params = cJSON_CreateObject();

	cJSON_AddStringToObject(params, "region", region ?: "");
	uint64_t id = connection_send(gpud, method, params);
	cJSON_Delete(params);
	return id;
}

uint64_t gpud_attach(struct gpud *gpud, const char *region, int fd)
{
	struct error err;

	if (!gpud->has_failed && !client_pass(&gpud->client, fd, &err))
		return send_refused(gpud, &err);

	uint64_t id = send_about_region(gpud, "attach", region);
	if (region && *region)
		inputs_attach(&gpud->inputs, region, fd, id);
	return id;
}

uint64_t connection_detach(struct gpud *gpud, const char *region)
{
	return send_about_region(gpud, "detach", region);
}

static struct gpud_reply *find_request(const struct gpud *gpud, const cJSON *json)
{
	double id = json_get_number(json, "id");
	bool is_reply = json_get(json, "result") || json_get(json, "error");

	return is_reply && id >= 1 && id <= (double)gpud->client.last_id
	               ? find(gpud->awaited, (uint64_t)id)
	               : NULL;
}

static bool accept_line(struct gpud *gpud, char *line, size_t length, struct error *err)
{
	cJSON *json = json_from_line(line, length, err);
	struct gpud_reply *reply = find_request(gpud, json);
	const cJSON *error = json_get(json, "error");

	if (reply && error) {
		reply->error = ++gpud->n_errors;
		DL_APPEND(gpud->untaken_errors, reply);
		inputs_note_failure(&gpud->inputs, reply->id);
	}
	if (reply && !reply->json) {
		reply->json = json;
		json = NULL;
	}
	if (reply)
		put(&gpud->arrived, take(&gpud->awaited, reply));
	else if (error && cJSON_IsNull(json_get(json, "id")))
		error_format(err, reply_error_kind(error), "the daemon refused the connection: %s",
		             json_text(error, "message"));
	else
		error_format(err, ERR_INTERNAL, "what answers on that socket is not gpud");
	cJSON_Delete(json);
	return reply;
}

static void await_line(struct gpud *gpud, int timeout_ms)
{
	char *line;
	size_t length;
	enum client_event event =
	        client_receive(&gpud->client, timeout_ms, &line, &length, &gpud->failure);

	if (event == CLIENT_NOTHING ||
	    (event == CLIENT_REPLY && accept_line(gpud, line, length, &gpud->failure)))
		return;
	gpud->has_failed = true;
	client_hang_up(&gpud->client);
	fail_awaited(gpud);
}

static struct gpud_reply *hand_over(struct gpud *gpud, struct gpud_reply *reply)
{
	if (reply && reply->error)
		DL_DELETE(gpud->untaken_errors, reply);
	return take(&gpud->arrived, reply);
}

struct gpud_reply *gpud_receive(struct gpud *gpud, int timeout_ms)
{
	/* With nothing awaited it still looks, so that a poll learns of the daemon's end. */
	if (!gpud->arrived && !gpud->has_failed)
		await_line(gpud, gpud->awaited ? timeout_ms : 0);
	return hand_over(gpud, gpud->arrived);
}

struct gpud_reply *gpud_wait(struct gpud *gpud, uint64_t id)
{
	struct error err;

	while (find(gpud->awaited, id))
		await_line(gpud, -1);

	struct gpud_reply *reply = hand_over(gpud, find(gpud->arrived, id));
	if (reply)
		return reply;
	error_format(&err, ERR_INVALID, "no request has this id, or its reply was taken already");
	return reply_refuse(&err);
}

struct gpud_reply *gpud_call(struct gpud *gpud, const char *method, const char *params)
{
	return gpud_wait(gpud, gpud_send(gpud, method, params));
}
