#include "tests/fuzz/planning.h"

#include "daemon/plan/bind.h"
#include "daemon/plan/planner.h"
#include "protocol/json.h"

const struct device_info model_devices[API_COUNT] = {
        [API_CUDA] = {.uuid = {1},
                      .name = "large",
                      .vendor = VENDOR_NVIDIA,
                      .target = 90,
                      .multiprocessors = 132,
                      .has_float64 = true,
                      .warp_size = 32,
                      .max_threads = 1024,
                      .max_block = {1024, 1024, 64},
                      .max_grid = {INT32_MAX, 65535, 65535},
                      .max_shared_bytes = 232448,
                      .max_value_bytes = 32764,
                      .offset_alignment = 1,
                      .max_buffer_bytes = 80 * GIB,
                      .memory_bytes = 80 * GIB},
        [API_VULKAN] = {.uuid = {2},
                        .name = "small",
                        .kind = DEVICE_CPU,
                        .target = 13,
                        .warp_size = 8,
                        .max_threads = 256,
                        .max_block = {256, 256, 64},
                        .max_grid = {65535, 65535, 65535},
                        .max_shared_bytes = 16384,
                        .max_value_bytes = 128,
                        .offset_alignment = 16,
                        .max_buffer_bytes = 4 * GIB,
                        .memory_bytes = 16 * GIB},
};

cJSON *parse_span(struct span text, struct error *err)
{
	struct arena arena = {0};
	cJSON *json = json_parse(arena_copy(&arena, text.data, text.size), text.size,
	                         &default_limits, err);

	arena_free(&arena);
	return json;
}

static bool resolve_kept(struct job_spec *job, struct error *err)
{
	static uint64_t sides[] = {4, 6};
	struct shape shape = {sides, ARRAY_LENGTH(sides)};

	for (size_t i = 0; i < job->n_buffers; i++)
		if (job->buffers[i].source == SOURCE_KEPT &&
		    !buffer_adopt_layout(&job->buffers[i], DTYPE_FLOAT32, shape, err))
			return false;
	return true;
}

bool plan_json(const cJSON *json, enum api api, const struct device_info *device,
               struct arena *arena, struct job_spec *job, struct error *err)
{
	return job_parse(json, &default_limits, arena, job, err) && resolve_kept(job, err) &&
	       job_settle(job, arena, err) && bind_check_buffers(job, device, err) &&
	       plan_builtins(job, job->api == API_ANY ? api : job->api, device, arena, err);
}
