/* The kernels of `compare`, as they are built for devices that the machine need not have. */
#include <stdlib.h>

#include "daemon/compiler/compilation.h"
#include "daemon/ipc/spirv.h"
#include "daemon/prepare/bind.h"
#include "tests/cases.h"
#include "tests/fuzz/planning.h"
#include "tests/unit/unit.h"

static void assert_needs_no_more_than_other_ops(struct span spirv)
{
	SPIRV_FOREACH (spirv, words)
		ck_assert_msg(spirv_op(words) != SpvOpCapability ||
		                      words[1] == SpvCapabilityShader ||
		                      words[1] == SpvCapabilityInt64 ||
		                      words[1] == SpvCapabilityPhysicalStorageBufferAddresses,
		              "the shader needs capability %u", words[1]);
}

static void build_for(const struct device_info *device, enum dtype actual, enum dtype expected)
{
	struct arena arena = {0};
	const char *text =
	        arena_format(&arena,
	                     "{\"buffers\": {\"a\": {\"dtype\": \"%s\", \"shape\": [1000000]}, "
	                     "\"e\": {\"dtype\": \"%s\", \"shape\": [1000000]}}, \"steps\": "
	                     "[{\"op\": \"compare\", \"args\": [\"a\", \"e\"], \"rtol\": 0.1}]}",
	                     dtype_names[actual], dtype_names[expected]);
	struct error err;
	cJSON *json = parse_span((struct span){text, strlen(text)}, &err);
	struct job_spec job;
	struct bytes plan = {0};

	ck_assert_msg(plan_json(json, API_VULKAN, device, &arena, &job, &err), "%s", err.message);
	ck_assert_uint_eq(job.n_kernels, 1);

	struct compilation compilation = {
	        .request = {device->target, *job.kernels, &job.kernels->entry, .n_entries = 1}};
	ck_assert_msg(compilation_run(&compilation), "%s", compilation.err.message);
	ck_assert_str_eq(compilation.program.log, "");
	assert_needs_no_more_than_other_ops(compilation.program.binary);
	ck_assert_msg(bind_job(&job, NULL,
	                       &(struct compiled_kernel){.program = &compilation.program}, device,
	                       &plan, &err),
	              "%s", err.message);

	bytes_free(&plan);
	compilation_free(&compilation);
	cJSON_Delete(json);
	arena_free(&arena);
}

START_TEST(every_dtype_fits_a_small_device_without_float64)
{
	const struct device_info *device = &model_devices[API_VULKAN];

	ck_assert(!device->has_float64);
	for (enum dtype actual = 0; actual < DTYPE_COUNT; actual++)
		for (enum dtype expected = 0; expected < DTYPE_COUNT; expected++)
			if (actual == expected || (!dtype_is_integer(actual) &&
			                           dtype_class(actual) == dtype_class(expected)))
				build_for(device, actual, expected);
}
END_TEST

UNIT_SUITE("compare", every_dtype_fits_a_small_device_without_float64)
