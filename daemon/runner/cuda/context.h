/* What the parts of the CUDA backend share. */
#pragma once

#include "daemon/runner/backend.h"
#include "daemon/runner/cuda/driver.h"

struct copy_stream {
	CUstream stream;
	CUevent fence;
};

struct cached_graph {
	CUgraphExec handle;
	size_t n_launches;
	bool are_plain;
};

struct cuda_context {
	struct context base;
	CUdevice device;
	CUcontext primary;
	uint64_t max_pitch;
	int printed; /* the file that catches what kernels print, or -1 */
	struct bytes values;
	struct bytes pointers;
	CUdeviceptr rows; /* where all rows are mapped a second time, side by side */
	size_t n_rows;
	struct memory *fence; /* the last one that the stream has passed, in its low 32 bits */
	uint64_t last_fence;
	uint64_t queried_at;

	/* Where kernels run: the primary context, until the heap is renewed. The rest lives in it.
	 */
	CUcontext current;
	CUstream stream;
	CUevent wake_up;
	CUevent marks[N_MARKS];                         /* made on first use */
	struct copy_stream copy_streams[N_COPY_QUEUES]; /* likewise */
	struct cached_graph graphs[GROUP_LAUNCHES];     /* likewise */
	struct cublasContext *blas;                     /* likewise */
	bool has_print_queue;
};

enum origin { ORIGIN_DEVICE, ORIGIN_MAPPED, ORIGIN_HOST, ORIGIN_IMPORTED };

struct cuda_memory {
	struct memory base;
	CUdeviceptr address;
	enum origin origin;
	uint64_t gap_bytes; /* on each side of a mapping */
	bool is_readonly;
	CUdeviceptr row;          /* its second address, or 0 */
	struct memory *protected; /* or NULL */
};

static inline struct cuda_context *cuda_context(struct context *context)
{
	return (struct cuda_context *)context;
}

static inline CUdeviceptr cuda_address(struct slice slice)
{
	return slice.memory ? ((struct cuda_memory *)slice.memory)->address + slice.offset : 0;
}

/* For functions that take a device's address as a pointer. */
static inline void *cuda_pointer(struct slice slice)
{
	void *pointer;

	memcpy(&pointer, &(CUdeviceptr){cuda_address(slice)}, sizeof(pointer));
	return pointer;
}

bool cuda_discover(struct bytes *infos, struct error *err);
struct context *cuda_open(const struct device_info *info, struct error *err);
bool cuda_renew_heap(struct context *context, struct error *err);

void cuda_find_page_size(struct cuda_context *cuda);
struct memory *cuda_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                             struct error *err);
struct memory *cuda_import(struct context *context, void *pages, uint64_t size, bool writable);
void cuda_free(struct context *context, struct memory *base);
struct memory *cuda_protect(struct context *context, struct memory *base);
int cuda_share(struct context *context, struct memory *base, struct error *err);
struct memory *cuda_adopt(struct context *context, int fd, uint64_t size, struct error *err);
struct memory *cuda_borrow(struct context *context, int fd, uint64_t size, struct error *err);

struct module *cuda_load(struct context *context, const struct program *program, struct error *err);
void cuda_unload(struct context *context, struct module *base);
struct memory *cuda_variable(struct module *base, size_t index);
/* Whether it has no clusters, and is not cooperative. */
bool cuda_launch_is_plain(const struct launch *launch);
/* Whether the kernel's last launch had the same block, and so the driver will take this one. */
bool cuda_launch_is_proven(const struct launch *launch);
/* Sets `values` to the launch's, with the buffers' addresses filled in. */
void cuda_resolve_values(const struct launch *launch, struct bytes *values);
/* Its parameters last until the next launch. */
CUDA_KERNEL_NODE_PARAMS cuda_describe_launch(struct context *context, const struct launch *launch);
bool cuda_launch(struct context *context, const struct launch *launch, struct error *err);

bool cuda_size_heap(struct context *context, uint64_t bytes, struct error *err);
bool cuda_size_stack(struct context *context, uint64_t bytes, struct error *err);

extern const struct object_backend cuda_objects;
/* Frees the spare ones, which belong to the current context. */
void cuda_drop_images(void);
bool cuda_encode_map(struct context *context, const struct tensor_map *map, struct slice slice,
                     void *value, struct error *err);

bool cuda_launch_group(struct context *context, const struct launch *launches, size_t count,
                       uint64_t times, struct error *err);

bool cuda_copy(struct context *context, struct slice to, struct slice from, struct error *err);
bool cuda_transfer(struct context *context, enum device_queue queue, struct slice to,
                   struct slice from, struct error *err);
bool cuda_copy_rows(struct context *context, const struct slice *to, const struct slice *from,
                    size_t count, struct error *err);
bool cuda_copy_ends(struct context *context, struct slice to, struct slice from, struct error *err);
bool cuda_copy_each_end(struct context *context, struct slice to, struct slice from,
                        typeof(cuda_copy) *copy, struct error *err);
bool cuda_fill(struct context *context, struct slice slice, uint32_t word, struct error *err);
bool cuda_note(struct context *context, struct memory *memory, uint32_t word, struct error *err);
bool cuda_mark(struct context *context, unsigned index, struct error *err);
bool cuda_elapsed_ns(struct context *context, unsigned index, uint64_t *ns, struct error *err);
bool cuda_finish(struct context *context, struct error *err);
bool cuda_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                 struct error *err);
struct slice cuda_take_fence(struct context *context, uint64_t *fence);
bool cuda_poll(struct context *context, enum device_queue queue, uint64_t fence, bool *has_passed,
               struct error *err);

bool cuda_gemm(struct context *context, const struct gemm_shape *shape,
               const struct slice slices[3], struct error *err);
void cuda_close_blas(struct cuda_context *cuda);

/* Call before the first kernel that can print is loaded. */
bool cuda_catch_printed(struct cuda_context *cuda, struct error *err);
void cuda_take_printed(struct context *context, struct bytes *printed);
