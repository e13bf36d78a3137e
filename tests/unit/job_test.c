#include <stdlib.h>

#include "daemon/prepare/prepared.h"
#include "tests/fuzz/planning.h"
#include "tests/unit/random_job.h"
#include "tests/unit/scramble.h"
#include "tests/unit/unit.h"

/* Key order decides the indices of kernels and buffers, so those are compared by name. */
struct trial {
	struct arena arena;
	struct bytes text;
	cJSON *made;
	cJSON *read;
	struct job_spec expected;
	struct job_spec job;
	struct error err;
};

/* Unlike ck_assert(), it costs no system call when it holds. */
#define require(trial, condition)                                                                 \
	((condition) ? (void)0                                                                    \
	             : ck_abort_msg("not %s, with the error \"%s: %s\", for %.3000s", #condition, \
	                            (trial)->err.path, (trial)->err.message, (trial)->text.data))

static bool trial_parse(struct trial *trial)
{
	trial->read = parse_span(bytes_span(&trial->text), &trial->err);
	return trial->read &&
	       job_parse(trial->read, &(struct job_rules){.limits = &default_limits}, &trial->arena,
	                 &trial->job, &trial->err) &&
	       job_settle(&trial->job, &trial->arena, &trial->err);
}

static void trial_free(struct trial *trial)
{
	cJSON_Delete(trial->made);
	cJSON_Delete(trial->read);
	bytes_free(&trial->text);
	arena_free(&trial->arena);
}

static bool same_element(const struct number *a, const struct number *b, enum dtype dtype)
{
	uint64_t bits[2] = {0};
	struct error err;

	return number_store(a, dtype, &bits[0], &err) && number_store(b, dtype, &bits[1], &err) &&
	       bits[0] == bits[1];
}

static bool same_data(struct named_data a, struct named_data b)
{
	return !strcmp(a.name, b.name) && a.offset == b.offset;
}

static bool same_buffer(const struct trial *trial, size_t found, size_t wanted)
{
	return !strcmp(trial->job.buffers[found].name, trial->expected.buffers[wanted].name);
}

/* The maker's names are a letter and an index. */
static size_t index_in_name(const char *name)
{
	return strtoul(name + 1, NULL, 10);
}

static void check_kernel(const struct trial *trial, const struct kernel_spec *found)
{
	const struct kernel_spec *wanted = &trial->expected.kernels[index_in_name(found->name)];

	require(trial, found->language == wanted->language && !strcmp(found->entry, wanted->entry));
	require(trial, found->code.size == wanted->code.size);
	require(trial, !strcmp(found->code.data, wanted->code.data));
	require(trial, found->n_defines == wanted->n_defines);
	for (size_t i = 0; i < found->n_defines; i++)
		require(trial,
		        !strcmp(found->defines[i].value,
		                wanted->defines[index_in_name(found->defines[i].name)].value));
}

static void check_buffer(const struct trial *trial, const struct buffer_spec *found)
{
	const struct buffer_spec *wanted = &trial->expected.buffers[index_in_name(found->name)];

	require(trial, found->dtype == wanted->dtype && shape_equal(found->shape, wanted->shape));
	require(trial, found->size == wanted->size);
	require(trial, found->source == wanted->source && found->output == wanted->output);
	if (found->source == SOURCE_INLINE)
		require(trial, !memcmp(found->data, wanted->data, found->size));
	else if (found->source == SOURCE_FILL)
		require(trial, same_element(&found->fill, &wanted->fill, found->dtype));
	else if (found->source == SOURCE_RANDOM)
		require(trial, found->random.seed == wanted->random.seed);
	else if (found->source != SOURCE_ZEROS)
		require(trial, same_data(found->from, wanted->from));
	if (found->output == OUTPUT_REGION)
		require(trial, same_data(found->to, wanted->to));
}

static void check_object(const struct trial *trial, const struct argument *found,
                         const struct argument *wanted)
{
	require(trial, found->kind == ARGUMENT_SAMPLER ||
	                       same_buffer(trial, found->buffer, wanted->buffer));
	require(trial, found->offset == wanted->offset);
	if (found->kind != ARGUMENT_TENSOR_MAP) {
		require(trial, !memcmp(&found->image, &wanted->image, sizeof(found->image)));
		return;
	}
	require(trial,
	        !memcmp(found->map, wanted->map, offsetof(struct tensor_map_spec, fills_nan)));
	require(trial, found->map->fills_nan == wanted->map->fills_nan);
	require(trial, found->map->is_tf32 == wanted->map->is_tf32);
}

static void check_argument(const struct trial *trial, const struct argument *found,
                           const struct argument *wanted)
{
	require(trial, found->kind == wanted->kind && found->typed == wanted->typed);
	if (found->kind == ARGUMENT_NUMBER) {
		require(trial, found->dtype == wanted->dtype);
		require(trial, same_element(&found->number, &wanted->number, found->dtype));
	} else if (found->kind == ARGUMENT_BUFFER) {
		require(trial, same_buffer(trial, found->buffer, wanted->buffer));
		require(trial, found->offset == wanted->offset);
	} else if (found->kind >= ARGUMENT_TEXTURE) {
		check_object(trial, found, wanted);
	} else if (found->kind != ARGUMENT_NULL) {
		require(trial, found->n_items == wanted->n_items);
		for (size_t i = 0; i < found->n_items; i++)
			check_argument(trial, &found->items[i], &wanted->items[i]);
	}
}

static void check_launch(const struct trial *trial, const struct launch_spec *found,
                         const struct launch_spec *wanted)
{
	require(trial, index_in_name(trial->job.kernels[found->kernel].name) == wanted->kernel);
	require(trial, found->extent_is_size == wanted->extent_is_size);
	require(trial, !memcmp(found->extent, wanted->extent, sizeof(found->extent)));
	require(trial, !memcmp(found->block, wanted->block, sizeof(found->block)));
	require(trial, !memcmp(found->tile, wanted->tile, sizeof(found->tile)));
	require(trial, found->n_args == wanted->n_args);
	for (size_t i = 0; i < found->n_args; i++)
		check_argument(trial, &found->args[i], &wanted->args[i]);
}

static void check_steps(const struct trial *trial, struct step_list steps,
                        struct step_list expected)
{
	require(trial, steps.count == expected.count);
	for (size_t i = 0; i < steps.count; i++) {
		const struct step_spec *found = &steps.steps[i];
		const struct step_spec *wanted = &expected.steps[i];

		require(trial, found->kind == wanted->kind && found->number == wanted->number);
		require(trial, found->timing.runs == wanted->timing.runs);
		if (found->kind == STEP_LAUNCH) {
			check_launch(trial, &found->launch, &wanted->launch);
		} else if (found->kind == STEP_LOOP) {
			require(trial, found->loop.repeat == wanted->loop.repeat);
			check_steps(trial, found->loop.body, wanted->loop.body);
		} else {
			require(trial, found->op.op == wanted->op.op);
			require(trial, found->op.atol == wanted->op.atol);
			require(trial, same_buffer(trial, found->op.args[1], wanted->op.args[1]));
		}
	}
}

static void check_job(const struct trial *trial)
{
	const struct job_spec *found = &trial->job;
	const struct job_spec *wanted = &trial->expected;

	require(trial, found->api == wanted->api && !strcmp(found->label, wanted->label));
	require(trial, found->guard == wanted->guard && found->timeout == wanted->timeout);
	require(trial, found->n_kernels == wanted->n_kernels);
	require(trial, found->n_buffers == wanted->n_buffers && found->n_steps == wanted->n_steps);
	for (size_t i = 0; i < found->n_kernels; i++)
		check_kernel(trial, &found->kernels[i]);
	for (size_t i = 0; i < found->n_buffers; i++)
		check_buffer(trial, &found->buffers[i]);
	check_steps(trial, found->steps, wanted->steps);
}

START_TEST(a_job_means_the_same_however_it_is_written)
{
	uint64_t state = unit_seed();

	for (int round = 0; round < 2000; round++) {
		struct trial trial = {0};

		trial.made = random_job(&state, &trial.arena, &trial.expected);
		scramble_print(&state, &trial.text, trial.made);
		require(&trial, trial_parse(&trial));
		check_job(&trial);
		trial_free(&trial);
	}
}
END_TEST

/* `path` is what is left of one, such as ".steps[0].args". */
static bool has_path(const cJSON *json, const char *path)
{
	const cJSON *member;
	size_t index = 0;
	bool found = !*path;

	cJSON_ArrayForEach (member, json) {
		char *step = cJSON_IsObject(json) ? string_format(".%.64s", member->string)
		                                  : string_format("[%zu]", index++);

		found |=
		        !strncmp(path, step, strlen(step)) && has_path(member, path + strlen(step));
		free(step);
	}
	return found;
}

static void check_refusal(struct trial *trial)
{
	const struct error *err = &trial->err;

	require(trial,
	        err->kind == ERR_INVALID || err->kind == ERR_LIMIT || err->kind == ERR_UNSUPPORTED);
	require(trial, *err->message);
	if (!trial->read)
		require(trial, !strncmp(err->message, "line ", strlen("line ")));
	else if (!json_get(trial->read, "")) /* whose path is empty */
		require(trial,
		        has_path(trial->read, arena_format(&trial->arena, ".%s", err->path)));
}

START_TEST(a_changed_value_parses_or_is_located)
{
	uint64_t state = unit_seed();

	for (int round = 0; round < 4000; round++) {
		struct trial trial = {0};

		trial.made = random_job(&state, &trial.arena, &trial.expected);
		bool repeats_a_key = scramble_one_value(&state, trial.made);
		json_print(&trial.text, trial.made);
		if (trial_parse(&trial))
			require(&trial, !repeats_a_key);
		else
			check_refusal(&trial);
		trial_free(&trial);
	}
}
END_TEST

START_TEST(a_changed_byte_parses_or_is_located)
{
	uint64_t state = unit_seed();

	for (int round = 0; round < 4000; round++) {
		struct trial trial = {0};

		trial.made = random_job(&state, &trial.arena, &trial.expected);
		json_print(&trial.text, trial.made);
		size_t at = unit_below(&state, trial.text.size);
		trial.text.data[at] = (char)unit_random(&state);
		if (!trial_parse(&trial))
			check_refusal(&trial);
		trial_free(&trial);
	}
}
END_TEST

START_TEST(a_borrowed_shape_that_overflows_is_blamed_on_like)
{
	struct trial trial = {0};

	bytes_append_string(
	        &trial.text,
	        "{\"buffers\": {\"wide\": {\"like\": \"narrow\", \"dtype\": \"int64\"},"
	        "\"narrow\": {\"dtype\": \"int8\", \"shape\": [1000000000000000000]}}}");
	ck_assert(!trial_parse(&trial));
	ck_assert_str_eq(trial.err.path, "buffers.wide.like");
	trial_free(&trial);
}
END_TEST

/* The job has one kernel, whose keys are `start`, so many times `piece`, and `end`. */
static bool parse_long_kernel(struct trial *trial, const char *start, const char *piece,
                              size_t times, const char *end)
{
	bytes_printf(&trial->text, "{\"kernels\": {\"k\": {%s", start);
	while (times--)
		bytes_append_string(&trial->text, piece);
	bytes_printf(&trial->text,
	             "%s}}, \"buffers\": {\"b\": {\"dtype\": \"bool\", \"data\": 1}}}", end);
	return trial_parse(trial);
}

START_TEST(a_long_option_does_not_overflow_the_stack)
{
	struct trial trial = {0};

	ck_assert(!parse_long_kernel(
	        &trial, "\"source\": \";\", \"options\": \"-maxrregcount=", "1", 100000, "\""));
	ck_assert_str_eq(trial.err.path, "kernels.k.options");
	assert_contains(trial.err.message, "-maxrregcount takes");
	trial_free(&trial);
}
END_TEST

START_TEST(guessing_the_language_does_not_hang)
{
	struct trial trial = {0};

	ck_assert(parse_long_kernel(&trial, "\"source\": \"", ".version \\n", 1000000,
	                            "#version 450\""));
	ck_assert_int_eq(trial.job.kernels->language, LANGUAGE_GLSL);
	trial_free(&trial);
}
END_TEST

START_TEST(a_var_for_a_texture_is_zero_in_every_run)
{
	static const char text[] = "{\"kernels\": {\"k\": {\"source\": \"__global__\"}}, "
	                           "\"steps\": [{\"kernel\": \"k\","
	                           "\"grid\": 1, \"block\": 1, \"args\": [{\"var\": \"t\"}]}]}";
	struct signature signature = {
	        .parameters = &(struct parameter){.kind = PARAMETER_VALUE},
	        .n_parameters = 1,
	        .types = &(struct type){TYPE_SCALAR, .dtype = DTYPE_UINT64, .size = 8, .align = 8},
	        .n_types = 1,
	        .uses = &(struct object_use){.kind = BINDING_TEXTURE, .rank = 2},
	        .n_uses = 1,
	        .value_bytes = 8,
	};
	struct program program = {.entries = &signature, .n_entries = 1};
	struct value value = {.number = number_from_integer(false, 0)};
	struct prepared built = {0};
	struct trial trial = {0};
	uint64_t element;

	trial.read = parse_span((struct span){text, strlen(text)}, &trial.err);
	require(&trial,
	        job_parse(trial.read, &(struct job_rules){&default_limits, .takes_values = true},
	                  &trial.arena, &trial.job, &trial.err));
	require(&trial, bind_job(&trial.job, &value, &(struct compiled_kernel){.program = &program},
	                         &model_devices[API_CUDA], &built.encoded, &trial.err));
	ck_assert(plan_decode(bytes_span(&built.encoded), &built.plan));
	ck_assert(prepared_convert(&built, &value, &element));
	value.number = number_from_integer(false, 7);
	ck_assert(!prepared_convert(&built, &value, &element));
	bytes_free(&built.encoded);
	trial_free(&trial);
}
END_TEST

UNIT_SUITE("job", a_var_for_a_texture_is_zero_in_every_run,
           a_job_means_the_same_however_it_is_written, a_changed_value_parses_or_is_located,
           a_changed_byte_parses_or_is_located, a_borrowed_shape_that_overflows_is_blamed_on_like,
           a_long_option_does_not_overflow_the_stack, guessing_the_language_does_not_hang)
