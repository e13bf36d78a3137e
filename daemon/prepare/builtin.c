#include "daemon/prepare/builtin.h"

#include <inttypes.h>

#include "daemon/ipc/embed.h"
#include "daemon/ipc/plan.h"
#include "protocol/tool.h"

#define KERNEL(name) EMBEDDED("kernels/" name)
#define SHADER(name) EMBEDDED("shaders/" name)
#define REDUCE_GLSL SHADER("common.glsl") SHADER("divide.glsl") SHADER("reduce.glsl")
#define PORTABLE(name) KERNEL("portable/" name ".inc")
#define COMPARE             \
	PORTABLE("float64") \
	PORTABLE("elements") PORTABLE("tolerance") PORTABLE("screen") PORTABLE("compare")

EMBED_TEXT(random_cuda, KERNEL("common.cuh") KERNEL("random.cu"));
EMBED_TEXT(random_glsl, SHADER("common.glsl") SHADER("random.comp"));
EMBED_TEXT(rows_cuda, KERNEL("common.cuh") KERNEL("reduce.cuh") KERNEL("reduce_rows.cu"));
EMBED_TEXT(rows_glsl, REDUCE_GLSL SHADER("reduce_rows.comp"));
EMBED_TEXT(columns_cuda, KERNEL("common.cuh") KERNEL("reduce.cuh") KERNEL("reduce_columns.cu"));
EMBED_TEXT(columns_glsl, REDUCE_GLSL SHADER("reduce_columns.comp"));
EMBED_TEXT(matmul_glsl, SHADER("common.glsl") SHADER("matmul.comp"));
EMBED_TEXT(mipmap_cuda, KERNEL("common.cuh") KERNEL("mipmap.cu"));
EMBED_TEXT(mipmap_glsl, SHADER("common.glsl") SHADER("mipmap.comp"));
EMBED_TEXT(compare_cuda, KERNEL("common.cuh") KERNEL("portable.cuh") COMPARE KERNEL("compare.cu"));
EMBED_TEXT(compare_glsl,
           SHADER("common.glsl") SHADER("portable.glsl") COMPARE SHADER("compare.comp"));
EMBED_TEXT(differs_cuda, KERNEL("differs.cu"));
EMBED_TEXT(differs_glsl, SHADER("common.glsl") SHADER("differs.comp"));
EMBED_TEXT(link_cuda, KERNEL("link.cu"));
EMBED_TEXT(mover_cuda, KERNEL("mover.cu"));

static const struct {
	const char *name; /* also the CUDA kernel's, before it gets its prefix */
	const char *code[API_COUNT];
} builtins[N_BUILTINS] = {
        [BUILTIN_RANDOM] = {"fill_random", {random_cuda, random_glsl}},
        [BUILTIN_REDUCE_ROWS] = {"reduce_rows", {rows_cuda, rows_glsl}},
        [BUILTIN_REDUCE_COLUMNS] = {"reduce_columns", {columns_cuda, columns_glsl}},
        [BUILTIN_MATMUL] = {"matmul", {NULL, matmul_glsl}},
        [BUILTIN_COMPARE] = {"compare", {compare_cuda, compare_glsl}},
        [BUILTIN_DIFFERS] = {"differs", {differs_cuda, differs_glsl}},
        [BUILTIN_LINK] = {"check_link", {link_cuda, NULL}},
        [BUILTIN_MOVER] = {"mover", {mover_cuda, NULL}},
        [BUILTIN_MIPMAP] = {"mipmap", {mipmap_cuda, mipmap_glsl}},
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
	        .entry = is_cuda ? arena_format(arena, BUILTIN_PREFIX "%s", name) : "main",
	        .defines = ARENA_NEW(arena, struct define, ARRAY_LENGTH(variant->settings) + 2),
	        .n_defines = 1,
	};

	kernel.defines[0] = (struct define){"THREADS", arena_format(arena, "%u", variant->threads)};
	if (is_cuda)
		kernel.defines[kernel.n_defines++] = (struct define){name, kernel.entry};
	for (const struct setting *setting = variant->settings; setting->name; setting++)
		kernel.defines[kernel.n_defines++] = (struct define){
		        setting->name, arena_format(arena, "%" PRIu64, setting->value)};
	kernel_take_digest(&kernel);
	return kernel;
}

/* Names are compared by address, since each built-in is described in one place. */
static bool same_variant(const struct variant *a, const struct variant *b)
{
	return a->builtin == b->builtin && a->threads == b->threads &&
	       !memcmp(a->settings, b->settings, sizeof(a->settings));
}

size_t planner_add_kernel(struct planner *planner, const struct variant *variant)
{
	struct job_spec *job = planner->job;
	const struct variant *added = (const struct variant *)planner->variants.data;
	size_t n_added = planner->variants.size / sizeof(*added);

	for (size_t i = 0; i < n_added; i++)
		if (same_variant(&added[i], variant))
			return job->n_kernels - n_added + i;
	bytes_append(&planner->variants, variant, sizeof(*variant));
	job->kernels = with_room(planner->arena, job->kernels, job->n_kernels,
	                         &planner->kernel_room, sizeof(*job->kernels));
	job->kernels[job->n_kernels] = describe_kernel(planner, variant);
	return job->n_kernels++;
}

size_t planner_scratch(struct planner *planner, enum scratch scratch, uint64_t size)
{
	struct job_spec *job = planner->job;

	if (!planner->scratches[scratch]) {
		job->buffers = with_room(planner->arena, job->buffers, job->n_buffers,
		                         &planner->buffer_room, sizeof(*job->buffers));
		job->buffers[job->n_buffers++] = (struct buffer_spec){
		        "(scratch)", .dtype = DTYPE_UINT8, .source = SOURCE_NONE};
		planner->scratches[scratch] = job->n_buffers;
	}
	struct buffer_spec *buffer = &job->buffers[planner->scratches[scratch] - 1];
	buffer->size = MAX(buffer->size, size);
	return planner->scratches[scratch] - 1;
}

void planner_add_step(struct planner *planner, struct step_spec step)
{
	step.number = planner->step_number;
	bytes_append(&planner->launches, &step, sizeof(step));
}

void planner_launch(struct planner *planner, const struct variant *variant, uint64_t n_blocks,
                    const struct argument *args, size_t n_args)
{
	if (!n_blocks)
		return;

	uint64_t rows = howmany(n_blocks, planner->device->max_grid[0]);
	struct launch_spec launch = {
	        .kernel = planner_add_kernel(planner, variant),
	        .args = arena_copy(planner->arena, args, n_args * sizeof(*args)),
	        .n_args = n_args,
	        .block = {variant->threads, 1, 1},
	        .extent = {howmany(n_blocks, rows), rows, 1},
	};
	planner_add_step(planner, (struct step_spec){STEP_LAUNCH, .launch = launch});
}
