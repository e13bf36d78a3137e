/* What the parts of the CUDA backend share. */
#pragma once

#include "daemon/runner/backend.h"
#include "daemon/runner/cuda/driver.h"

struct cuda_context {
	struct context base;
	CUdevice device;
	CUcontext primary;
	bool can_map; /* memory at addresses of our choice */
	uint64_t max_pitch;
	int printed; /* the file that catches what kernels print, or -1 */
	struct bytes values;
	struct bytes pointers;

	/* Where kernels run: the primary context, until the heap is renewed. The rest lives in it.
	 */
	CUcontext current;
	CUstream stream;
	CUevent wake_up;
	CUevent marks[N_MARKS];     /* made on first use */
	struct cublasContext *blas; /* likewise */
	bool has_print_queue;
};

enum origin { ORIGIN_DEVICE, ORIGIN_APART, ORIGIN_HOST, ORIGIN_IMPORTED };

struct cuda_memory {
	struct memory base;
	CUdeviceptr address;
	enum origin origin;
};

static inline struct cuda_context *cuda_context(struct context *context)
{
	return (struct cuda_context *)context;
}

static inline CUdeviceptr cuda_address(struct slice slice)
{
	return slice.memory ? ((struct cuda_memory *)slice.memory)->address + slice.offset : 0;
}

bool cuda_discover(struct bytes *infos, struct error *err);
struct context *cuda_open(const struct device_info *info, struct error *err);
bool cuda_renew_heap(struct context *context, struct error *err);

void cuda_find_page_size(struct cuda_context *cuda);
struct memory *cuda_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                             struct error *err);
struct memory *cuda_import(struct context *context, void *pages, uint64_t size, bool writable);
void cuda_free(struct context *context, struct memory *base);

struct module *cuda_load(struct context *context, const struct program *program, struct error *err);
void cuda_unload(struct context *context, struct module *base);
struct memory *cuda_variable(struct module *base, size_t index);
bool cuda_launch(struct context *context, const struct launch *launch, struct error *err);

bool cuda_gemm(struct context *context, const struct gemm_shape *shape,
               const struct slice slices[3], struct error *err);
void cuda_close_blas(struct cuda_context *cuda);

/* Call before the first kernel that can print is loaded. */
bool cuda_catch_printed(struct cuda_context *cuda, struct error *err);
void cuda_take_printed(struct context *context, struct bytes *printed);
