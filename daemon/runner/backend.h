/* What a runner needs of an API. A backend only talks to its driver: arguments were checked by
 * the daemon, and memory is pooled by the executor. No driver type appears outside its folder.
 *
 * Operations that are enqueued take effect in order, each seeing all that came before, and have
 * finished when finish() returns, or when a later fence has passed. Two more queues only copy,
 * beside all that. Nothing orders the queues but their caller, by waiting for fences. After
 * ERR_FAULT or ERR_INTERNAL the runner is replaced. A context lasts as long as the process, which
 * always ends by being killed. */
#pragma once

#include "daemon/ipc/device_info.h"
#include "daemon/ipc/plan.h"
#include "daemon/ipc/program.h"
#include "protocol/tool.h"

/* Each backend embeds these three at the start of its own. */
struct context {
	const struct backend *backend; /* set by whoever calls open() */
	struct device_info info;
	uint32_t alignment; /* that a buffer needs, at most SLICE_ALIGNMENT */
	uint64_t page_size; /* memory that is set apart comes in multiples of it */
	bool sets_apart;    /* see MEMORY_APART */
	bool maps_apart;    /* that holds for MEMORY_MAPPED and MEMORY_ROW too */
	bool has_one_queue; /* so transfers wait for all that was enqueued before */
};

struct memory {
	uint64_t size;
	void *host; /* where the CPU sees it, or NULL */
};

struct module {
	const struct program *program;
};

enum memory_kind {
	MEMORY_DEVICE,
	MEMORY_HOST, /* pinned, for staging */
	/* On the device and, if that has the means, set apart: a wide gap lies on each side, where
	 * a kernel's pointer reaches no memory. */
	MEMORY_APART,
	/* If it can be, open to the CPU: quick to write, slow to read. See `maps_apart`. */
	MEMORY_MAPPED,
	/* The same, for copy_rows(). Rows are of one size, and are freed last first. */
	MEMORY_ROW,
	MEMORY_SHARED, /* like MEMORY_APART, and fit for share() */
};

enum device_queue { QUEUE_UPLOAD, QUEUE_DOWNLOAD, N_COPY_QUEUES, QUEUE_COMPUTE = N_COPY_QUEUES };

/* How many blocks are set apart at once. Each takes at least a page, and many addresses. */
enum { MAX_APART = 512, MAX_ROWS = 64 };

/* A good number of launches for launch_group(). */
enum { GROUP_LAUNCHES = 64 };

/* Enough for any type and any descriptor, on any device. */
enum { SLICE_ALIGNMENT = 256 };

enum { N_MARKS = 128 };

#define MAX_PRINTED_BYTES MIB

struct slice {
	struct memory *memory; /* NULL for a null argument */
	uint64_t offset;
	uint64_t size; /* may be 0 */
};

static inline struct slice slice_part(struct slice whole, uint64_t offset, uint64_t size)
{
	return (struct slice){whole.memory, whole.offset + offset, size};
}

struct launch {
	struct module *module;
	size_t entry;
	const struct plan_launch *shape;
	const void *values; /* the signature's value bytes, without addresses */
	const struct plan_binding *bindings;
	size_t n_bindings;
	uint64_t guard_bytes; /* after each slice, which a kernel that overruns it should reach */
	const struct slice *slices; /* for each binding, from its offset to the end */
	bool is_users;              /* and not a built-in kernel */
	bool is_independent;        /* of the launch before it, in a group */
};

struct image;

/* For an API whose kernels take textures, surfaces and tensor maps among their values. A shader's
 * images are descriptors, which launch() sees to. */
struct object_backend {
	/* Its contents are undefined. Free it only when the device is idle. */
	struct image *(*create_image)(struct context *context, const struct plan_binding *binding,
	                              struct error *err);
	void (*free_image)(struct context *context, struct image *image);
	/* Enqueued. */
	bool (*copy_image)(struct context *context, struct image *image, struct slice slice,
	                   bool to_image, struct error *err);
	/* Each of these writes what the kernel gets. A handle lasts as long as its image. */
	bool (*encode_image)(struct image *image, const struct plan_binding *binding, void *value,
	                     struct error *err);
	bool (*encode_map)(struct context *context, const struct tensor_map *map,
	                   struct slice slice, void *value, struct error *err);
	void (*encode_address)(struct slice slice, void *value);
};

struct backend {
	/* Appends a struct device_info for each device. With no driver there are none; a driver
	 * that fails is an error. */
	bool (*discover)(struct bytes *infos, struct error *err);
	/* Takes one that discover() gave. Pays every one-time cost, so the first job is quick. */
	struct context *(*open)(const struct device_info *info, struct error *err);

	/* The contents are undefined. Free memory only when the device is done with it, and
	 * modules only when it is idle. */
	struct memory *(*allocate)(struct context *context, enum memory_kind kind, uint64_t size,
	                           struct error *err);
	/* Pins whole pages of the process's own, for DMA. NULL if the driver will not. */
	struct memory *(*import)(struct context *context, void *pages, uint64_t size,
	                         bool writable);
	void (*free)(struct context *context, struct memory *memory);
	/* The same bytes, where a kernel's write is a fault. The result belongs to `memory`, and is
	 * NULL if that cannot be had. The function is NULL if the API has no means. */
	struct memory *(*protect)(struct context *context, struct memory *memory);
	/* A descriptor that keeps the memory alive, for any process to adopt(). Or -1. */
	int (*share)(struct context *context, struct memory *memory, struct error *err);
	/* Such memory is never written. The caller keeps the descriptor. */
	struct memory *(*adopt)(struct context *context, int fd, uint64_t size, struct error *err);
	/* The same for a client's memory, which may be written. If the descriptor or the size is
	 * wrong, the error is ERR_INVALID. NULL if the API has no means. */
	struct memory *(*borrow)(struct context *context, int fd, uint64_t size, struct error *err);
	/* The program outlives the module. */
	struct module *(*load)(struct context *context, const struct program *program,
	                       struct error *err);
	void (*unload)(struct context *context, struct module *module);
	/* Where one of the program's variables is; the memory belongs to the module.
	 * NULL if the API's programs have none. */
	struct memory *(*variable)(struct module *module, size_t index);

	/* Enqueued. The slices are of one size, which is not 0, in any kinds of memory. */
	bool (*copy)(struct context *context, struct slice to, struct slice from,
	             struct error *err);
	/* The same on a queue that only copies, between the device and pinned memory. */
	bool (*transfer)(struct context *context, enum device_queue queue, struct slice to,
	                 struct slice from, struct error *err);
	/* Enqueued. The same part of rows that were made one after another, to or from evenly
	 * spaced slices of pinned memory. */
	bool (*copy_rows)(struct context *context, const struct slice *to, const struct slice *from,
	                  size_t count, struct error *err);
	/* Enqueued. Fills one half of `to`, in pinned memory, from each end of `from`. */
	bool (*copy_ends)(struct context *context, struct slice to, struct slice from,
	                  struct error *err);
	/* Enqueued. The slice's offset and size are multiples of 4, and it is not empty. */
	bool (*fill)(struct context *context, struct slice slice, uint32_t word, struct error *err);
	/* Enqueued. No side of the grid is 0. */
	bool (*launch)(struct context *context, const struct launch *launch, struct error *err);
	/* Enqueued: the launches in order, so many times over, at far less cost than one by one. */
	bool (*launch_group)(struct context *context, const struct launch *launches, size_t count,
	                     uint64_t times, struct error *err);
	/* Enqueued: writes the first word of pinned memory, which shows even if what follows
	 * faults. */
	bool (*note)(struct context *context, struct memory *memory, uint32_t word,
	             struct error *err);
	/* Enqueued, on the two operands and the result. NULL if the API has no such library. */
	bool (*gemm)(struct context *context, const struct gemm_shape *shape,
	             const struct slice slices[3], struct error *err);
	/* Enqueued: notes the device's clock, as mark number `index`. Marks are used from 0 up. */
	bool (*mark)(struct context *context, unsigned index, struct error *err);
	/* After finish(): the time between a mark and the one after it. */
	bool (*elapsed_ns)(struct context *context, unsigned index, uint64_t *ns,
	                   struct error *err);
	bool (*finish)(struct context *context, struct error *err);
	/* Sends off what was enqueued, with a fence behind it. Fences are never 0. A queue that
	 * only copies takes nothing more until its fence has passed. */
	bool (*signal)(struct context *context, enum device_queue queue, uint64_t *fence,
	               struct error *err);
	/* Says that the device is idle, and that only a few copies, fills, notes and launches come
	 * before the next signal() or finish(). They may then be held back, to go as one. `mover`
	 * is kernels/mover.cu. NULL if the API does that anyway. */
	void (*gather)(struct context *context, struct module *mover);
	/* The next fence of the compute queue, which the caller's own kernel signals by writing it
	 * to the returned word. NULL if the API has no means. */
	struct slice (*take_fence)(struct context *context, uint64_t *fence);
	/* A fence that passed before a fault still counts. It waits only briefly, and only on a
	 * CPU. */
	bool (*poll)(struct context *context, enum device_queue queue, uint64_t fence,
	             bool *has_passed, struct error *err);

	/* Empties the heap that kernels allocate from. Unload all modules first; memory stays.
	 * NULL if the API's kernels have no heap. */
	bool (*renew_heap)(struct context *context, struct error *err);
	/* When the device is idle. A heap gets its size right after it was renewed, which also
	 * brings back the default stack. */
	bool (*size_heap)(struct context *context, uint64_t bytes, struct error *err);
	bool (*size_stack)(struct context *context, uint64_t bytes, struct error *err);
	const struct object_backend *objects; /* or NULL */
	/* Appends what kernels printed since the last call. NULL if the API's kernels cannot. */
	void (*take_printed)(struct context *context, struct bytes *printed);

	/* For a tool that checks accesses: each buffer is to be an allocation of its very size. */
	bool has_exact_buffers;
	/* Enqueued: zeros that such a tool takes for memory which nobody wrote. The slice is not
	 * empty. NULL unless the tool looks for reads of that. */
	bool (*clear_unseen)(struct context *context, struct slice slice, struct error *err);
};

extern const struct backend cuda_backend;
extern const struct backend vulkan_backend;

const struct backend *cuda_backend_under(enum tool tool);
