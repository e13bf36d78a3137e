/* Building goes: plan -> order the programs -> wait for them -> bind. Threads do the stages that
 * would hold up other clients, and touch only the prepared job. */
#include "daemon/prepare/prepared.h"

#include <stdlib.h>

#include "daemon/prepare/planner.h"

enum { MAX_LIGHT_STEPS = 256 };

struct prepared *prepared_create(struct parsed *parsed, const struct value *values, struct span key)
{
	struct prepared *prepared = allocate(sizeof(*prepared));

	prepared->parsed = parsed_hold(parsed);
	prepared->key = (struct span){arena_copy(&prepared->arena, key.data, key.size), key.size};
	if (values)
		job_instantiate(&parsed->job, values, &prepared->arena, &prepared->spec);
	else
		prepared->spec = parsed->job;
	return prepared_hold(prepared);
}

struct prepared *prepared_hold(struct prepared *prepared)
{
	prepared->n_holders++;
	return prepared;
}

static void release_programs(struct prepared *prepared)
{
	for (size_t i = 0; i < prepared->n_programs; i++) {
		program_release(&prepared->programs[i].hold);
		bytes_free(&prepared->programs[i].order.request);
	}
}

void prepared_release(struct prepared *prepared)
{
	if (!prepared || --prepared->n_holders)
		return;
	release_programs(prepared);
	bytes_free(&prepared->encoded);
	arena_free(&prepared->arena);
	parsed_release(prepared->parsed);
	free(prepared);
}

uint64_t prepared_size(const struct prepared *prepared)
{
	uint64_t size = prepared->arena.size + prepared->encoded.capacity;

	for (size_t i = 0; i < prepared->n_programs; i++)
		size += prepared->programs[i].hold.program->encoded.capacity;
	return size;
}

bool prepared_convert(const struct prepared *prepared, const struct value *values,
                      uint64_t *elements)
{
	const struct plan *plan = &prepared->plan;
	struct error ignored;

	for (size_t i = 0; i < plan->n_values; i++)
		if (!number_store(&values[plan->values[i].var].number, plan->values[i].dtype,
		                  &elements[i], &ignored) ||
		    (plan->values[i].must_be_zero && elements[i]))
			return false;
	return true;
}

static void run_stage(struct work *work)
{
	struct preparation *preparation = CONTAINER_OF(work, struct preparation, work);

	preparation->stage(preparation);
}

static void end_stage(struct work *work)
{
	struct preparation *preparation = CONTAINER_OF(work, struct preparation, work);

	preparation->then(preparation);
}

static void begin_stage(struct preparation *preparation, bool is_heavy,
                        void (*stage)(struct preparation *), void (*then)(struct preparation *))
{
	preparation->stage = stage;
	preparation->then = then;
	preparation->work = (struct work){.run = run_stage, .done = end_stage};
	workers_run(&preparation->user->workers, &preparation->work, is_heavy);
}

static void note_failure(struct preparation *preparation, const struct error *err)
{
	preparation->failure = arena_copy(&preparation->prepared->arena, err, sizeof(*err));
}

/* After a stage, which has taken `size` bytes more. Ends the preparation if it does not. */
static bool goes_on(struct preparation *preparation, uint64_t size)
{
	struct error err;

	if (!preparation->may_go_on(preparation, size, &err) && !preparation->failure)
		note_failure(preparation, &err);
	if (!preparation->failure)
		return true;
	preparation->done(preparation, preparation->failure, "");
	return false;
}

static void bind_plan(struct preparation *preparation)
{
	struct prepared *prepared = preparation->prepared;
	size_t n_kernels = prepared->spec.n_kernels;
	struct compiled_kernel *kernels =
	        ARENA_NEW(&prepared->arena, struct compiled_kernel, n_kernels);
	struct error err;

	for (size_t i = 0; i < n_kernels; i++) {
		const struct cached_program *program =
		        prepared->programs[prepared->kernels[i].program].hold.program;
		uint64_t entry = prepared->kernels[i].entry;

		kernels[i] = (struct compiled_kernel){{program->id, entry}, &program->program};
	}
	if (!bind_job(&prepared->spec, preparation->values, kernels, prepared->device,
	              &prepared->encoded, &err))
		note_failure(preparation, &err);
}

static void on_bound(struct preparation *preparation)
{
	struct prepared *prepared = preparation->prepared;

	if (!preparation->failure) {
		plan_decode(bytes_span(&prepared->encoded), &prepared->plan);
		prepared->id = ++preparation->programs->last_id;
	}
	if (goes_on(preparation, prepared->encoded.size))
		preparation->done(preparation, NULL, "");
}

static void on_program_settled(struct program_hold *hold, const struct error *err, const char *log)
{
	struct prepared_program *program = CONTAINER_OF(hold, struct prepared_program, hold);
	struct preparation *preparation = program->preparation;

	if (err) {
		struct error located = *err;

		error_format_path(&located, "kernels.%s", program->request.kernel.name);
		preparation_cancel(preparation);
		preparation->done(preparation, &located, log);
	} else if (!--preparation->n_compiling) {
		preparation->compile_ns = monotonic_ns() - preparation->compile_ns;
		begin_stage(preparation, preparation->is_heavy, bind_plan, on_bound);
	}
}

static void acquire_programs(struct preparation *preparation)
{
	struct prepared *prepared = preparation->prepared;

	for (size_t i = 0; i < prepared->n_programs; i++) {
		struct prepared_program *program = &prepared->programs[i];

		program->preparation = preparation;
		program->hold.settled = on_program_settled;
		preparation->n_compiling +=
		        !programs_acquire(preparation->programs, &program->order, &program->hold);
	}
	if (preparation->n_compiling)
		preparation->compile_ns = monotonic_ns();
	else
		begin_stage(preparation, preparation->is_heavy, bind_plan, on_bound);
}

static void write_orders(struct preparation *preparation)
{
	struct prepared *prepared = preparation->prepared;

	for (size_t i = 0; i < prepared->n_programs; i++)
		program_order_write(&prepared->programs[i].order, &prepared->programs[i].request);
}

static void on_orders_written(struct preparation *preparation)
{
	const struct prepared *prepared = preparation->prepared;
	uint64_t size = 0;

	for (size_t i = 0; i < prepared->n_programs; i++)
		size += prepared->programs[i].order.request.size;
	if (goes_on(preparation, prepared->parsed->borrowed.size ? size : 0))
		acquire_programs(preparation);
}

static struct plan_kernel add_to_program(struct prepared *prepared,
                                         const struct kernel_spec *kernel)
{
	size_t index = 0;

	while (index < prepared->n_programs &&
	       !compile_together(&prepared->programs[index].request.kernel, kernel))
		index++;

	struct compile_request *request = &prepared->programs[index].request;
	if (index == prepared->n_programs) {
		request->target = prepared->device->target;
		request->device = prepared->device->name;
		request->kernel = *kernel;
		request->entries =
		        ARENA_NEW(&prepared->arena, const char *, prepared->spec.n_kernels - index);
		prepared->n_programs++;
	}
	request->kernel.lacks_entry &= kernel->lacks_entry;
	compile_request_add_variables(request, kernel, &prepared->arena);

	size_t entry = 0;
	while (entry < request->n_entries && strcmp(request->entries[entry], kernel->entry) != 0)
		entry++;
	if (entry == request->n_entries)
		request->entries[request->n_entries++] = kernel->entry;
	return (struct plan_kernel){index, entry};
}

/* Compilers warn if it is asked for twice, or beside -G. */
static void add_line_info(struct kernel_spec *kernel, struct arena *arena)
{
	const struct compiler_flag *flag = compiler_flag_find(API_CUDA, "-lineinfo");
	struct compiler_option line_info = {"--generate-line-info", flag->takers};
	struct compiler_option *options =
	        ARENA_NEW(arena, struct compiler_option, kernel->n_options + 1);

	for (size_t i = 0; i < kernel->n_options; i++) {
		options[i] = kernel->options[i];
		if (!strcmp(options[i].text, line_info.text) ||
		    !strcmp(options[i].text, "--device-debug"))
			return;
	}
	options[kernel->n_options++] = line_info;
	kernel->options = options;
}

static void plan(struct preparation *preparation)
{
	struct prepared *prepared = preparation->prepared;
	struct job_spec *spec = &prepared->spec;
	struct error err;

	if (!bind_check_buffers(spec, prepared->device, &err) ||
	    !plan_builtins(spec, prepared->api, prepared->device, &prepared->arena, &err)) {
		note_failure(preparation, &err);
		return;
	}
	prepared->programs = ARENA_NEW(&prepared->arena, struct prepared_program, spec->n_kernels);
	prepared->kernels = ARENA_NEW(&prepared->arena, struct plan_kernel, spec->n_kernels);
	for (size_t i = 0; i < spec->n_kernels; i++)
		prepared->kernels[i] = add_to_program(prepared, &spec->kernels[i]);
	for (size_t i = 0; preparation->programs->adds_line_info && i < spec->n_user_kernels; i++)
		add_line_info(&prepared->programs[prepared->kernels[i].program].request.kernel,
		              &prepared->arena);
	for (size_t i = 0; i < prepared->n_programs; i++)
		program_order_begin(&prepared->programs[i].order, preparation->user->uid,
		                    &prepared->programs[i].request);
}

/* The code is read only if a program is not in memory. Borrowed code may be of any length. */
static void on_planned(struct preparation *preparation)
{
	const struct prepared *prepared = preparation->prepared;
	bool has_all = true;

	if (!goes_on(preparation, preparation->is_heavy
	                                  ? prepared->arena.size + prepared->parsed->arena.size
	                                  : 0))
		return;
	for (size_t i = 0; i < prepared->n_programs; i++)
		has_all &= programs_has(preparation->programs, &prepared->programs[i].order);
	if (has_all)
		acquire_programs(preparation);
	else
		begin_stage(preparation, preparation->is_heavy || prepared->parsed->borrowed.size,
		            write_orders, on_orders_written);
}

/* With two batch axes, one matmul can become thousands of launches. */
static bool has_deep_matmul(const struct job_spec *spec, const struct step_list *list)
{
	for (const struct step_spec *step = list->steps; step < list->steps + list->count; step++) {
		if (step->kind == STEP_LOOP && has_deep_matmul(spec, &step->loop.body))
			return true;
		if (step->kind == STEP_OP && op_family(step->op.op) == FAMILY_MATMUL &&
		    spec->buffers[step->op.out].shape.rank > 3)
			return true;
	}
	return false;
}

void preparation_start(struct preparation *preparation, const struct device_info *device,
                       enum api api)
{
	struct prepared *prepared = preparation->prepared;
	const struct job_spec *spec = &prepared->spec;

	prepared->device = device;
	prepared->api = api;
	preparation->is_heavy = prepared->parsed->is_long || spec->n_steps > MAX_LIGHT_STEPS ||
	                        has_deep_matmul(spec, &spec->steps);
	begin_stage(preparation, preparation->is_heavy, plan, on_planned);
}

void preparation_cancel(struct preparation *preparation)
{
	release_programs(preparation->prepared);
	preparation->n_compiling = 0;
}
