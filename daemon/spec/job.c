#include <inttypes.h>

#include "daemon/spec/parser.h"

#define MAX_LABEL_BYTES 1024
#define MAX_STACK_BYTES (512 * KIB) /* all of a CUDA thread's local memory */

static bool parse_timeout(const struct parser *parser, const cJSON *json)
{
	uint64_t longest = parser->limits->timeout_seconds;
	double *timeout = &parser->job->timeout;

	*timeout = (double)MIN(DEFAULT_TIMEOUT_SECONDS, longest);
	if (!read_real(&parser->in, json, timeout))
		return false;
	if (*timeout <= 0)
		return reader_fail(&parser->in, json, "expected a number of seconds above 0");
	if (*timeout > (double)longest)
		return reader_fail_as(&parser->in, json, ERR_LIMIT,
		                      "the longest timeout is %" PRIu64
		                      " seconds (the limit `timeout_seconds`)",
		                      longest);
	return true;
}

static bool parse_label(const struct parser *parser, const cJSON *json)
{
	if (!read_string(&parser->in, json, &parser->job->label))
		return false;
	if (json && strlen(parser->job->label) > MAX_LABEL_BYTES)
		return reader_fail_as(&parser->in, json, ERR_LIMIT,
		                      "a label takes at most %d bytes", MAX_LABEL_BYTES);
	return true;
}

static bool parse_kernels(struct parser *parser, const cJSON *json)
{
	const struct reader *in = &parser->in;
	struct job_spec *job = parser->job;
	const cJSON *member;

	if (!check_count(in, json, cJSON_GetArraySize(json), parser->limits->kernels, "kernels") ||
	    !read_names(in, json, "kernel", &parser->kernels))
		return false;
	job->kernels = ARENA_NEW(in->arena, struct kernel_spec, parser->kernels.count);
	cJSON_ArrayForEach (member, json) {
		struct kernel_spec *kernel = &job->kernels[job->n_kernels++];

		job->n_user_kernels++;
		kernel->name = arena_string(in->arena, member->string);
		if (!parse_kernel(parser, member, kernel))
			return false;

		enum api api = language_api(kernel->language);
		if (job->api != API_ANY && job->api != api)
			return reader_fail(in, member,
			                   "a %s kernel runs on %s, but this job runs on %s; "
			                   "a job uses one API",
			                   language_names[kernel->language], api_names[api],
			                   api_names[job->api]);
		job->api = api;
	}
	return true;
}

static bool parse_guard(const struct parser *parser, const cJSON *value)
{
	bool is_on = false;

	if (!read_bool(&parser->in, value, &is_on))
		return false;
	parser->job->guard = !value ? GUARD_POINTERS : is_on ? GUARD_ALL : GUARD_NONE;
	return true;
}

/* Once the kernels have told the API. */
static bool parse_thread_memory(const struct parser *parser, const cJSON *json, uint64_t most,
                                uint64_t *bytes)
{
	if (json && parser->job->api == API_VULKAN)
		return reader_fail_as(&parser->in, json, ERR_UNSUPPORTED, "only CUDA has `%s`",
		                      json->string);
	return read_integer(&parser->in, json, 1, most, bytes);
}

static bool parse_job(struct parser *parser, const cJSON *json)
{
	const struct reader *in = &parser->in;
	struct job_spec *job = parser->job;
	const cJSON *fields[N_JOB_KEYS];

	if (!cJSON_IsObject(json))
		return error_set(in->err, ERR_INVALID,
		                 "a job is an object with `kernels`, `buffers` and `steps`");
	return read_fields(in, json, job_keys, N_JOB_KEYS, fields) &&
	       refuse_client_key(in, fields[KEY_PARAMS], "send each combination as a job") &&
	       parse_guard(parser, fields[KEY_GUARD]) &&
	       read_bool(in, fields[KEY_ISOLATE], &job->isolate) &&
	       read_string(in, fields[KEY_DEVICE], &job->device) &&
	       read_choice(in, fields[KEY_API], api_names, API_COUNT, &job->api) &&
	       parse_timeout(parser, fields[KEY_TIMEOUT]) &&
	       parse_label(parser, fields[KEY_LABEL]) &&
	       parse_kernels(parser, fields[KEY_KERNELS]) &&
	       parse_thread_memory(parser, fields[KEY_HEAP_BYTES], INT64_MAX,
	                           &job->thread_memory.heap_bytes) &&
	       parse_thread_memory(parser, fields[KEY_STACK_BYTES], MAX_STACK_BYTES,
	                           &job->thread_memory.stack_bytes) &&
	       parse_buffers(parser, fields[KEY_BUFFERS]) &&
	       parse_steps(parser, fields[KEY_STEPS], &job->steps) &&
	       (job->n_steps || job->n_buffers ||
	        reader_fail(in, json, "the job does nothing: give it `buffers` and `steps`"));
}

bool job_parse(const cJSON *json, const struct job_rules *rules, struct arena *arena,
               struct job_spec *job, struct error *err)
{
	struct bytes vars = {0};
	struct bytes size_uses = {0};
	struct parser parser = {{json, arena, err},     rules, rules->limits, job, .vars = &vars,
	                        .size_uses = &size_uses};

	*job = (struct job_spec){.api = API_ANY, .is_prepared = rules->takes_values};
	bool ok = parse_job(&parser, json);
	finish_vars(&parser);
	return ok;
}
