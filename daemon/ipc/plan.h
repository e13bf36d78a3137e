/* A job as a runner executes it: flat arrays with every argument checked and laid out. A plan
 * serves any number of runs, and names no runner's state, so it can go to any runner. */
#pragma once

#include "daemon/ipc/objects.h"
#include "protocol/number.h"
#include "protocol/stamp.h"

#define NO_BUFFER UINT32_MAX

/* Regions and read-only kept buffers reach a runner as descriptors. */
enum { MAX_DESCRIPTORS_A_JOB = 128, DIFFERS_THREADS = 256 };

/* For kernels/link.cu. */
enum { LINK_THREADS = 544, LINK_ALIGNMENT = 256, MAX_LINK_CHECKS = 16 };
/* Likewise for kernels/mover.cu. */
enum { MOVER_THREADS = 256, MOVER_MOVES = 16 };

enum buffer_source {
	SOURCE_ZEROS,
	SOURCE_FILL,
	SOURCE_INLINE,
	SOURCE_RANDOM,
	SOURCE_REGION,
	SOURCE_KEPT,
	SOURCE_NONE, /* a built-in kernel writes all of it before anything reads it */
	SOURCE_VAR,  /* each run brings the data */
	SOURCE_VIEW, /* a part of another buffer, which is a kept one */
};

enum buffer_output { OUTPUT_NONE, OUTPUT_DATA, OUTPUT_BASE64, OUTPUT_REGION, OUTPUT_KEPT };

/* Buffers up to this size travel to the device and back together. */
#define MAX_SMALL_BYTES (32 * KIB)

static inline bool output_is_inline(enum buffer_output output)
{
	return output == OUTPUT_DATA || output == OUTPUT_BASE64;
}

/* Which buffers are checked for writes outside them. */
enum guard_mode { GUARD_POINTERS, GUARD_NONE, GUARD_ALL };

/* Row-major products, one after another in `buffers[2]`, for a library to compute. */
struct gemm_shape {
	uint32_t dtype;
	uint32_t tf32;
	uint64_t m, n, k;
	uint64_t count;
	uint64_t strides[2]; /* in elements, between the operands of one product and the next */
};

/* What CUDA's threads may use besides buffers. 0 leaves the driver's default. */
struct thread_memory {
	uint64_t heap_bytes;  /* for all of them */
	uint64_t stack_bytes; /* for each */
};

struct timing {
	uint32_t runs; /* 0 if the step is not timed */
	uint32_t warmup;
	bool is_cold;
};

struct plan_buffer {
	uint64_t size;
	uint32_t dtype;
	uint32_t source; /* enum buffer_source */
	/* Into a region or a view's whole. Or else into the plan's data: the contents, or the
	 * element to fill with. */
	uint64_t from_offset;
	uint32_t output; /* enum buffer_output */
	uint32_t may_grow;
	uint64_t to_offset;
	uint32_t whole;   /* the buffer that a view is a part of */
	uint32_t target;  /* the buffer that OUTPUT_KEPT writes into */
	bool is_in_place; /* it lies in its whole, or else in its first device region */
	bool is_from_device, is_to_device; /* those regions are device regions */
	bool is_eager; /* its output may be written before the job has succeeded */
	bool is_bound; /* a command takes it */
	bool is_kept;  /* from now on, under a new id */
	/* It is the same kept buffer as an earlier one, whose flags count for both. */
	bool is_alias;
	bool is_exported;
	bool is_exposed; /* a user's kernel gets a pointer to it */
	bool is_written; /* as kernels declare; one that has a pointer can cast `const` away */
	bool is_readonly;
	bool is_shared; /* it is a kept buffer that is read-only for good */
};

static inline bool output_leaves_device(const struct plan_buffer *buffer)
{
	return buffer->output != OUTPUT_NONE && buffer->output != OUTPUT_KEPT;
}

struct plan_kernel {
	uint64_t program; /* its id in MESSAGE_PROGRAM */
	uint64_t entry;   /* an index into the program's entries */
};

/* A buffer that a command takes. */
struct plan_binding {
	uint32_t parameter;  /* an index into the signature's parameters */
	uint32_t buffer;     /* NO_BUFFER for null */
	uint64_t offset;     /* in bytes */
	uint64_t address;    /* for a pointer, where among the value bytes the address goes */
	uint32_t is_written; /* unless the kernel declares otherwise */
	uint32_t element;    /* in an array of descriptors */
	uint32_t extent[3];  /* of an image, x first */
	uint32_t dtype;
	uint32_t channels;
	uint8_t kind;           /* enum binding_kind */
	struct sampler sampler; /* of a texture */
	struct image_form form;
	/* If not 0, `address` is in this buffer and not among the values. A table is one that the
	 * binder makes, for a pointer to pointers or objects. */
	uint32_t table;
};

_Static_assert(sizeof(struct plan_binding) == 64,
               "padding would take the daemon's stack to a runner");

/* Whether the launch itself can put the buffer's address in; see runner/objects.h for the rest. */
static inline bool binding_is_direct(const struct plan_binding *binding)
{
	return binding->kind == BINDING_MEMORY && !binding->table;
}

static inline bool binding_is_image(const struct plan_binding *binding)
{
	return binding->kind == BINDING_TEXTURE || binding->kind == BINDING_SURFACE;
}

/* For two images of one buffer: whether they lay it out alike. */
bool bindings_share_image(const struct plan_binding *one, const struct plan_binding *other);

struct plan_launch {
	uint32_t kernel;
	uint32_t shared_bytes;
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t cluster[3]; /* zeros for none */
	uint32_t cooperative;
	uint64_t values;      /* where in the plan's data the signature's value bytes are */
	uint32_t first_index; /* among the plan's `indices` */
	uint32_t n_indices;
};

/* A number in the plan's data that changes: one of a run's values, or a loop's round. */
struct plan_patch {
	uint64_t offset;
	uint32_t dtype;
	uint32_t var;          /* an index into the job's vars, or the loop's depth */
	uint32_t buffer;       /* the uniform block that it lies in, or NO_BUFFER */
	uint32_t must_be_zero; /* it stands for a texture or a surface */
};

struct plan_loop {
	uint64_t repeat;
	uint32_t depth; /* how many loops are around it */
};

struct plan_timing {
	struct timing timing;
	bool restores; /* false if running the body again changes nothing */
};

/* A copy between the command's one binding and a variable. */
struct plan_variable {
	uint32_t kernel;
	uint32_t index; /* among its program's */
};

enum command_kind {
	COMMAND_LAUNCH,
	COMMAND_GEMM,
	COMMAND_SET,
	COMMAND_GET,
	COMMAND_CHECK,
	COMMAND_LOOP,
	COMMAND_TIME
};

struct plan_command {
	uint32_t kind;   /* enum command_kind */
	uint32_t step;   /* the number of the step that it serves */
	uint32_t length; /* how many of the commands that follow are its body */
	uint32_t first_binding;
	uint32_t n_bindings; /* with its body's */
	union {
		struct plan_launch launch;
		struct gemm_shape gemm;
		struct plan_variable variable;
		struct plan_loop loop;
		struct plan_timing time;
	};
};

struct plan {
	const struct plan_buffer *buffers; /* in the order of the job's */
	size_t n_buffers;
	size_t n_job_buffers;              /* they come before uniform blocks and tables */
	const struct plan_kernel *kernels; /* likewise */
	size_t n_kernels;
	size_t n_user_kernels; /* they come before the built-in ones */
	const struct plan_command *commands;
	size_t n_commands;
	const struct plan_binding *bindings;
	size_t n_bindings;
	const struct plan_patch *values;
	size_t n_values;
	const struct plan_patch *indices;
	size_t n_indices;
	struct span data;
	size_t n_steps;
	size_t n_depths;       /* of loops */
	size_t differs_kernel; /* kernels/differs.cu, if the job times kernels or has read-only
	                          buffers */
	size_t link_kernel;    /* kernels/link.cu, if the job may go in a chain; else 0 */
	size_t mover_kernel;   /* kernels/mover.cu, if the job may be gathered; else 0 */
	enum guard_mode guard;
	struct thread_memory thread_memory;
	/* Set by plan_decode(). */
	bool has_eager_outputs;
	bool has_objects; /* or tables */
};

/* What one run has for a buffer of its plan. */
struct run_buffer {
	uint64_t from; /* the id of a region or a kept buffer, or an offset into the run's data */
	uint64_t to;   /* the id of a region */
	uint64_t keep; /* the id to keep it under */
	struct stamp stamp; /* that the region must have once it is read */
};

/* What sets one run of a plan apart from another. */
struct plan_run {
	uint64_t ticket; /* see window.h */
	/* The runner's failed runs that the daemon knew of. If there are more by now, this run may
	 * rest on one of them, and is left for the daemon to withdraw. */
	uint64_t n_failures;
	bool is_alone; /* it shares the device with no other run, so a fault can only be its own */
	const struct run_buffer *buffers;
	size_t n_buffers;
	const uint64_t *values; /* an element for each of the plan's `values` */
	size_t n_values;
	struct span data;
};

static inline bool plan_guards(const struct plan *plan, size_t buffer)
{
	return plan->guard == GUARD_ALL ||
	       (plan->guard == GUARD_POINTERS && plan->buffers[buffer].is_exposed);
}

uint64_t plan_buffer_bytes(const struct plan *plan);

void plan_encode(struct bytes *out, const struct plan *plan);
/* The plan points into `encoded`. Runners trust the daemon, so only the framing is checked. */
bool plan_decode(struct span encoded, struct plan *plan);

/* Appends all but the run's data, which is sent after it as it is. */
void plan_run_encode(struct bytes *out, const struct plan_run *run);
bool plan_run_decode(struct span encoded, struct plan_run *run);
