#include "client/lib/kernels.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/lib/launch.h"

/* Of the library's own kernels. The latest stays whatever its size. */
#define MAX_CODE_BYTES (16 * MIB)
enum { MAX_KERNELS = 32 };

enum { N_TEXTS = 6 };

static void list_texts(struct gpud_launch *launch, const char **texts[N_TEXTS])
{
	memcpy(texts,
	       (const char **[N_TEXTS]){&launch->source, &launch->entry, &launch->device,
	                                &launch->job_keys, &launch->kernel_keys,
	                                &launch->step_keys},
	       sizeof(const char **[N_TEXTS]));
}

static struct gpud_kernel *create(struct gpud *gpud, const struct gpud_launch *launch,
                                  struct error *err)
{
	struct gpud_kernel *kernel = allocate(sizeof(*kernel));
	const char **texts[N_TEXTS];

	kernel->gpud = gpud;
	if (launch)
		kernel->launch = *launch;
	list_texts(&kernel->launch, texts);
	for (size_t i = 0; i < N_TEXTS; i++) {
		*texts[i] = *texts[i] ? string_copy(*texts[i]) : NULL;
		kernel->size += *texts[i] ? strlen(*texts[i]) : 0;
	}

	cJSON *keys = launch_describe_code(&kernel->launch, err);
	kernel->code = keys ? code_create(keys, kernel->size) : NULL;
	DL_PREPEND(gpud->kernels, kernel);
	return kernel;
}

static void destroy(struct gpud *gpud, struct gpud_kernel *kernel)
{
	const char **texts[N_TEXTS];

	DL_DELETE(gpud->kernels, kernel);
	if (kernel->code)
		cache_forget_code(&gpud->cache, kernel->code->number);
	gpud_code_free(kernel->code);
	list_texts(&kernel->launch, texts);
	for (size_t i = 0; i < N_TEXTS; i++)
		free((char *)*texts[i]);
	free(kernel);
}

void kernels_free(struct gpud *gpud)
{
	while (gpud->kernels)
		destroy(gpud, gpud->kernels);
}

struct gpud_kernel *gpud_prepare(struct gpud *gpud, const struct gpud_launch *launch)
{
	struct error ignored;

	connection_lock(&gpud->connection);
	struct gpud_kernel *kernel = create(gpud, launch, &ignored);
	kernel->is_callers = true;
	connection_unlock(&gpud->connection);
	return kernel;
}

void gpud_forget(struct gpud_kernel *kernel)
{
	struct gpud *gpud = kernel ? kernel->gpud : NULL;

	if (!gpud)
		return;
	connection_lock(&gpud->connection);
	destroy(gpud, kernel);
	connection_unlock(&gpud->connection);
}

static bool is_same_text(const char *one, const char *other)
{
	return one && other ? !strcmp(one, other) : one == other;
}

static void forget_stale(struct gpud *gpud)
{
	struct gpud_kernel *kernel;
	struct gpud_kernel *next;
	size_t count = 0;
	size_t size = 0;

	DL_FOREACH_SAFE (gpud->kernels, kernel, next) {
		if (kernel->is_callers)
			continue;
		size += kernel->size;
		if (++count > MAX_KERNELS || (count > 1 && size > MAX_CODE_BYTES))
			destroy(gpud, kernel);
	}
}

struct gpud_code *kernels_get_code(struct gpud *gpud, const struct gpud_launch *launch,
                                   struct error *err)
{
	struct gpud_kernel *kernel;

	connection_lock(&gpud->connection);
	DL_FOREACH (gpud->kernels, kernel)
		if (!kernel->is_callers && kernel->code &&
		    is_same_text(kernel->launch.source, launch->source) &&
		    is_same_text(kernel->launch.kernel_keys, launch->kernel_keys))
			break;
	if (kernel) {
		DL_DELETE(gpud->kernels, kernel);
		DL_PREPEND(gpud->kernels, kernel);
	} else {
		kernel = create(gpud, launch, err);
	}

	struct gpud_code *code = kernel->code ? code_hold(kernel->code) : NULL;
	forget_stale(gpud);
	connection_unlock(&gpud->connection);
	return code;
}
