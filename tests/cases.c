#include "tests/cases.h"

#include <stdlib.h>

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

void choose_twins(cJSON *job, enum api api)
{
	cJSON *kernel;

	cJSON_ArrayForEach (kernel, json_get(job, "kernels")) {
		const char *file = json_text(kernel, "file");
		const char *star = strstr(file, ".*");

		if (!star)
			continue;
		char *twin = string_format("%.*s.%s", (int)(star - file), file,
		                           api == API_CUDA ? "cu" : "comp");
		json_set(kernel, "file", cJSON_CreateString(twin));
		free(twin);
	}
}
