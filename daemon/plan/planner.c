#include <inttypes.h>

#include "daemon/ipc/compile.h"
#include "daemon/ipc/embed.h"
#include "daemon/plan/builtin.h"

#define EMBED_TWINS(name)                                                                        \
	EMBED_TEXT(name##_cuda, EMBEDDED("kernels/" #name ".cu"));                               \
	EMBED_TEXT(name##_glsl, EMBEDDED("shaders/common.glsl") EMBEDDED("shaders/" #name ".com" \
	                                                                 "p"))

EMBED_TWINS(random);

static const struct {
	const char *name; /* also the CUDA kernel's */
	const char *code[API_COUNT];
} builtins[N_BUILTINS] = {
        [BUILTIN_RANDOM] = {"fill_random", {random_cuda, random_glsl}},
};

/* Makes sure that an array in the arena, which has room for `room` items, can take one more. */
static void *with_room(struct arena *arena, void *items, size_t count, size_t *room,
                       size_t item_size)
{
	if (count < *room)
		return items;
	*room = 2 * count + 4;
	void *larger = arena_allocate(arena, *room * item_size);
	return count ? memcpy(larger, items, count * item_size) : larger;
}

static struct kernel_spec describe_kernel(struct planner *planner, const struct variant *variant)
{
	const char *name = builtins[variant->builtin].name;
	const char *code = builtins[variant->builtin].code[planner->api];
	bool is_cuda = planner->api == API_CUDA;
	struct arena *arena = planner->arena;
	struct kernel_spec kernel = {
	        .name = name,
	        .language = is_cuda ? LANGUAGE_CUDA : LANGUAGE_GLSL,
	        .code = {code, strlen(code)},
	        .filename = name,
	        .entry = is_cuda ? name : "main",
	        .defines = ARENA_NEW(arena, struct define, ARRAY_LENGTH(variant->settings) + 1),
	        .n_defines = 1,
	};

	kernel.defines[0] = (struct define){"THREADS", arena_format(arena, "%u", variant->threads)};
	for (const struct setting *setting = variant->settings; setting->name; setting++)
		kernel.defines[kernel.n_defines++] = (struct define){
		        setting->name, arena_format(arena, "%" PRIu64, setting->value)};
	return kernel;
}

static size_t add_kernel(struct planner *planner, const struct variant *variant)
{
	struct job_spec *job = planner->job;
	struct kernel_spec kernel = describe_kernel(planner, variant);

	for (size_t i = 0; i < job->n_kernels; i++)
		if (job->kernels[i].code.data == kernel.code.data &&
		    same_defines(&job->kernels[i], &kernel))
			return i;
	job->kernels = with_room(planner->arena, job->kernels, job->n_kernels,
	                         &planner->kernel_room, sizeof(kernel));
	job->kernels[job->n_kernels] = kernel;
	return job->n_kernels++;
}

void planner_launch(struct planner *planner, const struct variant *variant, const uint64_t grid[3],
                    const struct argument *args, size_t n_args)
{
	struct step_spec step = {.kind = STEP_LAUNCH, .number = planner->step_number};

	step.launch = (struct launch_spec){
	        .kernel = add_kernel(planner, variant),
	        .args = arena_copy(planner->arena, args, n_args * sizeof(*args)),
	        .n_args = n_args,
	        .block = {variant->threads, 1, 1},
	        .extent = {grid[0], grid[1], grid[2]},
	};
	bytes_append(&planner->launches, &step, sizeof(step));
}

static struct step_list take_launches(struct planner *planner)
{
	struct bytes *launches = &planner->launches;
	struct step_list list = {NULL, launches->size / sizeof(struct step_spec)};

	if (list.count)
		list.steps = arena_copy(planner->arena, launches->data, launches->size);
	bytes_free(launches);
	return list;
}

bool plan_builtins(struct job_spec *job, enum api api, const struct device_info *device,
                   struct arena *arena, struct error *err)
{
	struct planner planner = {job, api, device, arena, err, .step_number = job->n_steps};
	bool ok = true;

	for (size_t i = 0; ok && i < job->n_buffers; i++)
		if (job->buffers[i].source == SOURCE_RANDOM && !plan_random(&planner, i))
			ok = error_locate(err, "buffers.%s.random", job->buffers[i].name);
	job->setup = take_launches(&planner);
	return ok;
}
