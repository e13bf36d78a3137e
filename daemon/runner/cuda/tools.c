/* The CUDA backend as it is under one of NVIDIA's tools. Such a runner serves one job.
 *
 *   The sanitizer knows allocations and kernels. So each buffer is an allocation of its exact size,
 *   and launches go one by one.
 *   The profiler records only while it is told to. That is a step's first launch, and only of a
 *   user's kernel. All else runs as usual. */
#include <regex.h>

#include "daemon/runner/cuda/context.h"

/* Not every toolkit has their header. */
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

#define TOOL_FUNCTIONS(X)  \
	X(cuMemsetD8Async) \
	X(cuProfilerStart) \
	X(cuProfilerStop)

enum { CLEAR_THREADS = 256, MAX_CLEAR_BLOCKS = 4096 };

static struct {
#define X(function) IMPORTED(function);
	TOOL_FUNCTIONS(X)
#undef X
} extra;

struct profiled {
	const struct signature *kernel;
	const struct plan_launch *step;
};

static struct context *open_for_tool(const struct device_info *info, struct error *err)
{
	static const struct import imports[] = {
#define X(function) IMPORT(extra, function),
	        TOOL_FUNCTIONS(X)
#undef X
	};

	return library_load("libcuda.so.1", imports, ARRAY_LENGTH(imports), err)
	               ? cuda_open(info, err)
	               : NULL;
}

static void gather_nothing(UNUSED struct context *context, UNUSED struct module *mover)
{
}

/* Fills come in whole words, and an allocation may now end within one. */
static bool fill_exactly(struct context *context, struct slice slice, uint32_t word,
                         struct error *err)
{
	uint64_t size = MIN(slice.size, slice.memory->size - slice.offset);
	uint64_t done = size - size % sizeof(word);
	bool ok = !done || cuda_fill(context, slice_part(slice, 0, done), word, err);

	for (; ok && done < size; done++, word >>= CHAR_BIT)
		ok = cuda_ok(extra.cuMemsetD8Async(cuda_address(slice) + done, (uint8_t)word, 1,
		                                   cuda_context(context)->stream),
		             "fill memory", err);
	return ok;
}

/* The sanitizer sees the driver's fills, but not the writes of a kernel that it passes over. */
static bool clear_unseen(struct context *context, struct slice slice, struct error *err)
{
	static const char ptx[] =
	        ".version 7.0\n"
	        ".target sm_50\n"
	        ".address_size 64\n"
	        ".entry " BUILTIN_PREFIX "clear(.param .u64 at, .param .u64 end,\n"
	        "                               .param .u64 stride) {\n"
	        "  .reg .u32 block, width, thread;\n"
	        "  .reg .u64 p, last, step, first;\n"
	        "  .reg .pred inside;\n"
	        "  ld.param.u64 p, [at];\n"
	        "  ld.param.u64 last, [end];\n"
	        "  ld.param.u64 step, [stride];\n"
	        "  mov.u32 block, %ctaid.x;\n"
	        "  mov.u32 width, %ntid.x;\n"
	        "  mov.u32 thread, %tid.x;\n"
	        "  mad.lo.u32 thread, block, width, thread;\n"
	        "  cvt.u64.u32 first, thread;\n"
	        "  add.u64 p, p, first;\n"
	        "next:\n"
	        "  setp.lt.u64 inside, p, last;\n"
	        "  @inside st.global.u8 [p], 0;\n"
	        "  add.u64 p, p, step;\n"
	        "  @inside bra next;\n"
	        "}\n";
	CUstream stream = cuda_context(context)->stream;
	unsigned n_blocks = MIN(howmany(slice.size, CLEAR_THREADS), MAX_CLEAR_BLOCKS);
	CUlaunchConfig config = {n_blocks, 1, 1, CLEAR_THREADS, 1, 1, .hStream = stream};
	uint64_t values[] = {cuda_address(slice), cuda_address(slice) + slice.size,
	                     (uint64_t)n_blocks * CLEAR_THREADS};
	static CUmodule module;
	CUfunction clear;

	return (module || cuda_ok(driver.cuModuleLoadData(&module, ptx), "clear memory", err)) &&
	       cuda_ok(driver.cuModuleGetFunction(&clear, module, BUILTIN_PREFIX "clear"),
	               "clear memory", err) &&
	       cuda_ok(driver.cuLaunchKernelEx(&config, clear,
	                                       (void *[]){&values[0], &values[1], &values[2]},
	                                       NULL),
	               "clear memory", err);
}

/* The tools take in a kernel's results when we wait for it through the driver. */
static bool launch_and_wait(struct context *context, const struct launch *launch, struct error *err)
{
	return cuda_launch(context, launch, err) &&
	       cuda_ok(driver.cuStreamSynchronize(cuda_context(context)->stream),
	               "wait for the device", err);
}

static bool launch_sanitized(struct context *context, const struct launch *launch,
                             struct error *err)
{
	const char *symbol = launch->module->program->entries[launch->entry].symbol;
	static regex_t passed_over;
	static bool is_compiled;

	is_compiled =
	        is_compiled || !regcomp(&passed_over, UNCHECKED_KERNELS, REG_EXTENDED | REG_NOSUB);
	if (!is_compiled)
		return error_set(err, ERR_INTERNAL, "cannot compile the pattern of kernels' names");
	if (launch->is_users && !regexec(&passed_over, symbol, 0, NULL, 0))
		return error_set(
		        err, ERR_UNSUPPORTED,
		        "%.200s is named like a kernel of gpud or cuBLAS, which the sanitizer "
		        "does not check; rename it",
		        symbol);
	return launch_and_wait(context, launch, err);
}

static bool launch_in_turn(struct context *context, const struct launch *launches, size_t count,
                           uint64_t times, struct error *err)
{
	for (uint64_t round = 0; round < times; round++)
		for (size_t i = 0; i < count; i++)
			if (!launch_sanitized(context, &launches[i], err))
				return false;
	return true;
}

/* If so, it notes the launch, and wants none of that step again. */
static bool wants_profile(const struct launch *launch)
{
	static struct bytes list;
	const struct profiled *earlier = (const struct profiled *)list.data;
	struct profiled this = {&launch->module->program->entries[launch->entry], launch->shape};
	size_t n_steps = 0;

	if (!launch->is_users)
		return false;
	for (size_t i = 0; i < list.size / sizeof(*earlier); i++)
		if (earlier[i].step == this.step ||
		    (earlier[i].kernel == this.kernel && ++n_steps == MAX_PROFILED_STEPS))
			return false;
	bytes_append(&list, &this, sizeof(this));
	return true;
}

static bool launch_profiled(struct context *context, const struct launch *launch, struct error *err)
{
	if (!wants_profile(launch))
		return cuda_launch(context, launch, err);

	bool ok = cuda_ok(extra.cuProfilerStart(), "start the profiler", err) &&
	          launch_and_wait(context, launch, err);
	extra.cuProfilerStop();
	return ok;
}

const struct backend *cuda_backend_under(enum tool tool)
{
	static struct backend backend;

	backend = cuda_backend;
	backend.open = open_for_tool;
	backend.gather = gather_nothing;
	if (tool == TOOL_PROFILER) {
		backend.launch = launch_profiled;
		return &backend;
	}
	backend.has_exact_buffers = true;
	backend.fill = fill_exactly;
	backend.clear_unseen = tool == TOOL_INITCHECK ? clear_unseen : NULL;
	backend.launch = launch_sanitized;
	backend.launch_group = launch_in_turn;
	return &backend;
}
