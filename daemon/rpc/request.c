#include "daemon/rpc/request.h"

#include <stdio.h>

#include "base/suggest.h"
#include "daemon/rpc/json_arena.h"

enum { MAX_ID_BYTES = 1024 };

/* What is known of a request before its method runs. */
struct request {
	char *line;
	bool is_valid;
	enum rpc_code code;
	struct error err;
};

static void keep_id(struct call *call, const cJSON *id)
{
	json_print(&call->reply, id);
	call->id = arena_string(&call->arena, call->reply.data);
	bytes_clear(&call->reply);
}

/* A request that is refused unread still gets its id, if that comes first, as it usually does. */
static void salvage_id(struct call *call, const char *line)
{
	char start[128];
	struct error ignored;

	snprintf(start, sizeof(start), "%.127s", line);
	char *end = strstr(start, "\"params\"");
	if (end) {
		memcpy(end, "\"\":0}", sizeof("\"\":0}"));
		cJSON *json = json_parse(start, strlen(start), NULL, &ignored);
		if (json_get(json, "id"))
			keep_id(call, json_get(json, "id"));
		cJSON_Delete(json);
	}
}

static const struct method *find_method(const struct method *methods, const char *name,
                                        struct error *err)
{
	struct suggestion suggestion = {.typed = name};

	for (const struct method *method = methods; method->name; method++)
		if (!strcmp(name, method->name))
			return method;
	for (const struct method *method = methods; method->name; method++)
		suggestion_consider(&suggestion, method->name);
	error_format(err, ERR_INVALID, "unknown method \"%.64s\"; did you mean \"%s\"?", name,
	             suggestion.best);
	return NULL;
}

static bool take_id(struct call *call, const cJSON *json, struct error *err)
{
	struct reader in = {json, &call->arena, err};
	const cJSON *id = json_get(json, "id");

	if (id && !cJSON_IsNumber(id) && !cJSON_IsString(id) && !cJSON_IsNull(id))
		return reader_fail(&in, id, "expected a number or a string");
	if (id && id->valuestring && strlen(id->valuestring) > MAX_ID_BYTES)
		return reader_fail(&in, id, "an id takes at most %d bytes", MAX_ID_BYTES);
	if (id)
		keep_id(call, id);
	return true;
}

static bool parse_envelope(struct call *call, struct request *request, const cJSON *json)
{
	enum { JSONRPC, ID, METHOD, PARAMS, ERRORS_READ, N_KEYS };
	static const char *const keys[N_KEYS] = {"jsonrpc", "id", "method", "params",
	                                         "errors_read"};
	struct reader in = {json, &call->arena, &request->err};
	const cJSON *fields[N_KEYS];

	request->code = RPC_INVALID_REQUEST;
	if (!take_id(call, json, in.err))
		return false;
	if (!json_get_string(json, "method"))
		return error_set(in.err, ERR_INVALID,
		                 "expected one request a line, such as "
		                 "{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"submit\", "
		                 "\"params\": JOB}");
	if (!read_fields(&in, json, keys, N_KEYS, fields) ||
	    !read_choice(&in, fields[JSONRPC], (const char *[]){"2.0"}, 1, &(unsigned){0}) ||
	    !read_integer(&in, fields[ERRORS_READ], 0, UINT64_MAX, &call->errors_read))
		return false;
	if (!fields[ID] && fields[JSONRPC])
		call->id = NULL;

	request->code = RPC_METHOD_NOT_FOUND;
	call->method =
	        find_method(call->connection->rpc->methods, fields[METHOD]->valuestring, in.err);
	if (!call->method)
		return false;
	in.root = cJSON_IsNull(fields[PARAMS]) ? NULL : fields[PARAMS];
	call->params = call->method->parse(call, &in);
	if (!call->params)
		request->code = rpc_code_for(in.err->kind);
	return call->params;
}

static void refuse_unread(struct call *call)
{
	struct request *request = call->request;

	request->code = RPC_SERVER_ERROR;
	salvage_id(call, request->line);
}

static void parse_request(struct call *call)
{
	const struct limits *limits = call->connection->rpc->limits;
	struct request *request = call->request;
	struct arena tree = {0};
	bool is_flawed;
	const cJSON *json = json_parse_in(&tree, request->line, call->length, limits, &is_flawed,
	                                  &request->err);

	if (json && is_flawed) {
		request->code = RPC_INVALID_PARAMS;
		take_id(call, json, &(struct error){0});
	} else if (json) {
		request->is_valid = parse_envelope(call, request, json);
	} else if (request->err.kind == ERR_INVALID) {
		request->code = RPC_PARSE_ERROR;
	} else {
		refuse_unread(call);
	}
	arena_free(&tree);
}

static void dispatch(struct call *call)
{
	struct connection *connection = call->connection;
	struct request *request = call->request;

	connection->is_parsing = false;
	if (call->has_left_loop) /* the connection has stopped to wait for a thread */
		connection_resume(connection);
	/* No client has read an error that is yet to come. */
	call->errors_read = MIN(call->errors_read, connection->n_errors);
	call->blankets = connection->blankets;
	if (connection->refusal) {
		call_fail(call, connection->refusal);
	} else if (!request->is_valid || connection->fd < 0) {
		call->marks_all = true;
		call_begin_error_with_code(call, request->code, &request->err);
		if (!call->method || call->method->makes_handle)
			blanket_add(&connection->handles.blanket, call->error);
		call_end_error(call);
	} else {
		call->method->run(call);
	}
}

static void examine(struct call *call)
{
	const struct connection *connection = call->connection;

	if (call->request->is_valid && !connection->refusal && connection->fd >= 0 &&
	    call->method->examine)
		call_work(call, call->method->may_block(call), call->method->examine, dispatch);
	else
		dispatch(call);
}

static void on_parsed(struct call *call)
{
	struct connection *connection = call->connection;
	struct request *request = call->request;
	bool takes_descriptor = call->method && call->method->takes_descriptor;

	call->passed = descriptors_take(&connection->descriptors, connection->user,
	                                connection->n_taken, takes_descriptor);
	if (request->is_valid && call->passed.count > takes_descriptor) {
		error_format(&request->err, ERR_INVALID,
		             "more descriptors came than the request takes: `attach` takes one, "
		             "others none");
		request->code = RPC_INVALID_PARAMS;
		request->is_valid = false;
	}
	examine(call);
}

void request_start(struct connection *connection, char *line, size_t length,
                   const struct error *refusal)
{
	struct call *call = call_create(connection, length);

	call->request = ARENA_NEW(&call->arena, struct request, 1);
	call->request->line = line;
	connection->is_parsing = true;
	if (refusal)
		call->request->err = *refusal;
	call_work(call, !refusal && call_is_heavy(call), refusal ? refuse_unread : parse_request,
	          on_parsed);
}

void request_start_frame(struct connection *connection, const struct run_frame *frame,
                         struct wire_reader values)
{
	struct call *call = call_create(connection, values.rest.size);
	struct request *request = ARENA_NEW(&call->arena, struct request, 1);
	struct reader in = {NULL, &call->arena, &request->err};

	json_print_unsigned(&call->reply, frame->id);
	call->id = arena_string(&call->arena, call->reply.data);
	bytes_clear(&call->reply);
	call->is_framed = true;
	call->frame_id = frame->id;
	call->errors_read = frame->errors_read;
	call->request = request;
	for (call->method = connection->rpc->methods; !call->method->decode;)
		call->method++;
	call->params = call->method->decode(call, &in, frame->name, &values);
	request->is_valid = call->params;
	request->code = rpc_code_for(request->err.kind);
	connection->is_parsing = true;
	examine(call);
}
