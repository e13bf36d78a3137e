#include <stdlib.h>

#include "daemon/runner/cuda/context.h"

struct cuda_function {
	CUfunction handle;
	int max_threads;
	int registers;
	int max_dynamic_shared;
	int cluster_width;         /* by __cluster_dims__, or 0 */
	struct plan_launch proven; /* the last that the driver took */
};

struct cuda_module {
	struct module base;
	CUmodule handle;
	struct cuda_function *functions;
	struct cuda_memory *variables;
};

/* They may hold a module's functions. */
static void drop_graphs(struct cuda_context *cuda)
{
	for (size_t i = 0; i < ARRAY_LENGTH(cuda->graphs); i++) {
		if (cuda->graphs[i].handle)
			driver.cuGraphExecDestroy(cuda->graphs[i].handle);
		cuda->graphs[i].handle = NULL;
	}
}

void cuda_unload(struct context *context, struct module *base)
{
	struct cuda_module *module = (struct cuda_module *)base;

	drop_graphs(cuda_context(context));
	if (module->handle)
		driver.cuModuleUnload(module->handle);
	free(module->functions);
	free(module->variables);
	free(module);
}

static bool find_function(CUmodule module, const char *symbol, struct cuda_function *function,
                          struct error *err)
{
	if (!cuda_ok(driver.cuModuleGetFunction(&function->handle, module, symbol),
	             "load the kernel", err))
		return false;
	driver.cuFuncGetAttribute(&function->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
	                          function->handle);
	driver.cuFuncGetAttribute(&function->registers, CU_FUNC_ATTRIBUTE_NUM_REGS,
	                          function->handle);
	driver.cuFuncGetAttribute(&function->max_dynamic_shared,
	                          CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
	                          function->handle);
	driver.cuFuncGetAttribute(&function->cluster_width,
	                          CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, function->handle);
	return true;
}

static bool find_symbols(struct cuda_module *module, struct error *err)
{
	const struct program *program = module->base.program;

	for (size_t i = 0; i < program->n_entries; i++)
		if (!find_function(module->handle, program->entries[i].symbol,
		                   &module->functions[i], err))
			return false;
	for (size_t i = 0; i < program->n_variables; i++) {
		struct cuda_memory *variable = &module->variables[i];

		variable->base.size = program->variables[i].size;
		if (!cuda_ok(driver.cuModuleGetGlobal(&variable->address, NULL, module->handle,
		                                      program->variables[i].symbol),
		             "find the variable", err))
			return error_prefix(err, "%s: ", program->variables[i].symbol);
	}
	return true;
}

struct module *cuda_load(struct context *context, const struct program *program, struct error *err)
{
	struct cuda_module *module = allocate(sizeof(*module));

	module->base.program = program;
	module->functions = allocate(program->n_entries * sizeof(*module->functions));
	module->variables = allocate(program->n_variables * sizeof(*module->variables));
	if (((program->flags & PROGRAM_PRINTS) &&
	     !cuda_catch_printed(cuda_context(context), err)) ||
	    !cuda_ok(driver.cuModuleLoadData(&module->handle, program->binary.data),
	             "load the code", err) ||
	    !find_symbols(module, err)) {
		cuda_unload(context, &module->base);
		return NULL;
	}
	return &module->base;
}

struct memory *cuda_variable(struct module *base, size_t index)
{
	return &((struct cuda_module *)base)->variables[index].base;
}

static bool admit_shape(struct cuda_function *function, const struct plan_launch *shape,
                        struct error *err)
{
	int threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
	int shared = (int)shape->shared_bytes;

	if (threads > function->max_threads)
		return error_set(
		        err, ERR_LIMIT,
		        "the block has %d threads, but this kernel's largest has %d, by its %d "
		        "registers a thread or its __launch_bounds__",
		        threads, function->max_threads, function->registers);
	if (shared <= function->max_dynamic_shared)
		return true;
	if (driver.cuFuncSetAttribute(function->handle,
	                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
	                              shared) != CUDA_SUCCESS)
		return error_set(err, ERR_LIMIT,
		                 "this kernel cannot have %d bytes of dynamic shared memory",
		                 shared);
	function->max_dynamic_shared = shared;
	return true;
}

static struct cuda_function *function_of(const struct launch *launch)
{
	return &((struct cuda_module *)launch->module)->functions[launch->entry];
}

void cuda_resolve_values(const struct launch *launch, struct bytes *values)
{
	size_t size = launch->module->program->entries[launch->entry].value_bytes;

	bytes_clear(values);
	memcpy(bytes_reserve(values, size), launch->values, size);
	bytes_commit(values, size);
	for (size_t i = 0; i < launch->n_bindings; i++)
		if (binding_is_direct(&launch->bindings[i]))
			memcpy(values->data + launch->bindings[i].address,
			       &(CUdeviceptr){cuda_address(launch->slices[i])},
			       sizeof(CUdeviceptr));
}

/* A pointer to each parameter. */
static void **lay_out_parameters(struct cuda_context *cuda, const struct launch *launch)
{
	const struct signature *signature = &launch->module->program->entries[launch->entry];
	void **pointers =
	        (void **)bytes_reserve(&cuda->pointers, signature->n_parameters * sizeof(void *));

	cuda_resolve_values(launch, &cuda->values);
	for (size_t i = 0; i < signature->n_parameters; i++)
		pointers[i] = cuda->values.data + signature->parameters[i].offset;
	return pointers;
}

CUDA_KERNEL_NODE_PARAMS cuda_describe_launch(struct context *context, const struct launch *launch)
{
	const struct plan_launch *shape = launch->shape;

	return (CUDA_KERNEL_NODE_PARAMS){
	        function_of(launch)->handle,
	        shape->grid[0],
	        shape->grid[1],
	        shape->grid[2],
	        shape->block[0],
	        shape->block[1],
	        shape->block[2],
	        shape->shared_bytes,
	        .kernelParams = lay_out_parameters(cuda_context(context), launch),
	};
}

static unsigned list_attributes(CUfunction function, const struct plan_launch *shape,
                                CUlaunchAttribute *attributes)
{
	enum { PORTABLE_CLUSTER = 8 };
	const uint32_t *cluster = shape->cluster;
	unsigned count = 0;

	if (shape->cooperative)
		attributes[count++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
		                                          .value.cooperative = true};
	if (cluster[0])
		attributes[count++] = (CUlaunchAttribute){
		        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
		        .value.clusterDim = {cluster[0], cluster[1], cluster[2]}};
	if (cluster[0] * cluster[1] * cluster[2] > PORTABLE_CLUSTER)
		driver.cuFuncSetAttribute(
		        function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, true);
	return count;
}

static bool too_many_cooperate(const struct context *context, CUfunction function,
                               const struct plan_launch *shape, struct error *err)
{
	int each = 0;

	driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
	        &each, function, (int)(shape->block[0] * shape->block[1] * shape->block[2]),
	        shape->shared_bytes);
	return error_set(
	        err, ERR_LIMIT,
	        "a cooperative launch's blocks all run at once, and this device holds %u of these",
	        each * context->info.multiprocessors);
}

bool cuda_launch_is_plain(const struct launch *launch)
{
	return !launch->shape->cooperative && !launch->shape->cluster[0] &&
	       !function_of(launch)->cluster_width;
}

bool cuda_launch_is_proven(const struct launch *launch)
{
	const struct plan_launch *proven = &function_of(launch)->proven;

	return !memcmp(proven->block, launch->shape->block, sizeof(proven->block)) &&
	       launch->shape->shared_bytes <= proven->shared_bytes && !proven->cluster[0];
}

bool cuda_launch(struct context *context, const struct launch *launch, struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	struct cuda_function *function = function_of(launch);
	const struct plan_launch *shape = launch->shape;
	CUlaunchConfig config = {
	        shape->grid[0],  shape->grid[1],  shape->grid[2],      shape->block[0],
	        shape->block[1], shape->block[2], shape->shared_bytes, .hStream = cuda->stream,
	};

	CUlaunchAttribute attributes[2];

	if (!admit_shape(function, shape, err))
		return false;
	config.attrs = attributes;
	config.numAttrs = list_attributes(function->handle, shape, attributes);
	CUresult result = driver.cuLaunchKernelEx(&config, function->handle,
	                                          lay_out_parameters(cuda, launch), NULL);
	if (result == CUDA_SUCCESS)
		function->proven = *shape;
	if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
		return too_many_cooperate(context, function->handle, shape, err);
	if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_CLUSTER_SIZE)
		return error_set(err, ERR_INVALID,
		                 "the driver refuses this launch; check the block and the cluster "
		                 "against what the kernel requires");
	return cuda_ok(result, "launch the kernel", err);
}
