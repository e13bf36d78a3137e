/* `submit`, `check`, `run` and `export`: the ways to start a run. */
#include "daemon/jobs/run.h"
#include "daemon/methods/handlers.h"

/* A request that could not be read may have been meant to replace the handle. */
static bool is_current(const struct call *call, const struct handle *handle, struct error *err)
{
	return call_has_read_error(call, handles_find_mark(&call->connection->handles, handle),
	                           handle->name, err);
}

struct borrower {
	struct job_rules rules;
	const struct call *call;
	struct parsed *parsed;
	struct error *stale; /* gets the reason, if code is held but cannot be used */
};

static const struct kernel_spec *find_code(const struct job_rules *rules, const char *name)
{
	const struct borrower *borrower = (const struct borrower *)rules;
	const struct handle *handle = handles_find(&borrower->call->connection->handles, name);

	if (!handle || !handle->parsed->is_code ||
	    !is_current(borrower->call, handle, borrower->stale))
		return NULL;
	parsed_borrow(borrower->parsed, handle->parsed);
	return &handle->parsed->code;
}

bool parse_job(struct call *call, const cJSON *json, bool takes_values, struct parsed **parsed,
               struct error *err)
{
	const struct limits *limits = call->connection->rpc->limits;
	struct parsed *job = *parsed = parsed_create();
	struct error stale = {0};
	struct borrower borrower = {{limits, takes_values, find_code}, call, job, &stale};

	job->is_long = call_is_heavy(call);
	job->uses = job_find_uses(json, limits->buffers, &job->arena);
	bool ok = job_parse(json, &borrower.rules, &job->arena, &job->job, err);
	if (*stale.message)
		*err = stale;
	return ok;
}

void *submit_parse(struct call *call, const struct reader *in)
{
	struct parsed *parsed;
	bool ok = parse_job(call, in->root, false, &parsed, in->err);

	return run_create(call, parsed, NULL, ok ? NULL : in->err);
}

void *check_parse(struct call *call, const struct reader *in)
{
	struct run *run = submit_parse(call, in);

	run->is_check = true;
	return run;
}

/* It is a job that takes the buffer and does nothing, so it is ordered and fails like any other. */
void *export_parse(struct call *call, const struct reader *in)
{
	const cJSON *field;
	const char *name;
	struct parsed *parsed;

	if (!read_fields(in, in->root, (const char *[]){"name"}, 1, &field) ||
	    !read_name_param(in, "name", &name))
		return NULL;

	cJSON *job = cJSON_CreateObject();
	cJSON_AddStringToObject(
	        cJSON_AddObjectToObject(cJSON_AddObjectToObject(job, "buffers"), "x"), "from",
	        name);
	bool ok = parse_job(call, job, false, &parsed, in->err);
	cJSON_Delete(job);
	if (ok)
		parsed->job.buffers->is_exported = true;
	return run_create(call, parsed, NULL, ok ? NULL : in->err);
}

static struct handle *find_job(const struct call *call, const char *name, struct error *err)
{
	struct handle *handle = handles_find(&call->connection->handles, name);

	if (handle && !handle->parsed->is_code)
		return handle;
	error_format(err, ERR_INVALID, "no job is prepared as \"%.255s\" on this connection", name);
	error_format_path(err, "name");
	return NULL;
}

/* Like a job that does not parse, a run with wrong values may have been meant to write anything. */
static struct run *create(struct call *call, struct handle *handle, const struct values *values,
                          const struct error *err)
{
	struct run *run = run_create(call, parsed_hold(handle->parsed), handle_hold(handle), err);

	run->values = *values;
	return run;
}

void *run_parse(struct call *call, const struct reader *in)
{
	enum { NAME, VALUES, N_KEYS };
	static const char *const keys[N_KEYS] = {"name", "values"};
	const cJSON *fields[N_KEYS];
	struct values values = {0};
	const char *name;

	if (!read_fields(in, in->root, keys, N_KEYS, fields) || !read_name_param(in, "name", &name))
		return NULL;

	struct handle *handle = find_job(call, name, in->err);
	if (!handle)
		return NULL;
	bool ok = is_current(call, handle, in->err) &&
	          values_parse(in, fields[VALUES], &handle->parsed->job, &values);
	return create(call, handle, &values, ok ? NULL : in->err);
}

/* libgpud never uses a name twice, so its handles are always current. */
void *run_decode(struct call *call, const struct reader *in, const char *name,
                 struct wire_reader *frame)
{
	struct handle *handle = find_job(call, name, in->err);
	struct values values;

	if (!handle)
		return NULL;
	bool ok = values_decode(in, frame, &handle->parsed->job, &values);
	return create(call, handle, &values, ok ? NULL : in->err);
}
