/* A job as the client described it, checked as far as that needs no device and no compiler.
 * Names are resolved to indices, and everything lives in the arena that it was parsed into. */
#pragma once

#include <cJSON.h>

#include "base/arena.h"
#include "daemon/ipc/kernel.h"
#include "daemon/ipc/plan.h"
#include "protocol/limits.h"
#include "protocol/op.h"

struct random_spec {
	uint64_t seed;
	bool is_normal;
	bool is_given[2];
	struct number values[2]; /* low and high, or mean and std */
};

/* A region, or a kept buffer. */
struct named_data {
	const char *name;  /* NULL if there is none */
	uint64_t offset;   /* in bytes */
	bool is_on_device; /* it is a device region, which is known once the job has its turn */
};

/* What `{"var": name}` stands for. Each run of a prepared job gives it a value. */
struct var {
	const char *name;
	bool is_data;     /* the contents of buffers; else it is a number */
	enum dtype dtype; /* of the data */
	bool is_size;     /* it serves as a whole number in this range, on which the plan depends */
	uint64_t lowest, highest;
};

/* One place in a spec where such a size goes. */
struct size_use {
	const uint64_t *place;
	size_t var;
};

/* Where a number comes from. */
struct var_reference {
	enum { NOT_A_VAR, VAR_OF_RUN, VAR_OF_LOOP } kind;
	uint32_t index; /* into the job's vars, or the loop's depth */
};

/* Of a complex `fill`, whose real part stands where a plain number does. */
struct imaginary_part {
	struct number number;
	struct var_reference var;
};

struct buffer_spec {
	const char *name;
	/* The layout of a kept buffer, an op's result, or one like them is known after
	 * job_settle(). */
	bool has_dtype;
	bool has_shape;
	struct buffer_spec *like;
	enum dtype dtype;
	struct shape shape;
	uint64_t size; /* in bytes */

	enum buffer_source source;
	union {
		struct number fill;
		const void *data;
		struct random_spec random;
		struct named_data from; /* SOURCE_REGION, SOURCE_KEPT or SOURCE_VIEW */
	};
	struct var_reference var;               /* for SOURCE_VAR, or in the place of `fill` */
	const struct imaginary_part *imaginary; /* or NULL */
	struct stamp stamp;                     /* of the file behind a region that it reads */
	bool is_stamp_given;                    /* by the job, which may say that there is none */

	enum buffer_output output;
	struct named_data to; /* OUTPUT_REGION or OUTPUT_KEPT */
	bool may_grow;        /* that region */
	bool is_eager;        /* it may be written before the job has succeeded */
	struct named_data keep;
	bool is_readonly;
	bool wants_in_place;
	bool is_exported; /* it is the only one of the job that `export` makes */
	bool is_shared;   /* it comes from a kept buffer that is read-only */

	/* A view, and an output into a kept buffer, each imply a buffer that is all of the kept
	 * one. The parser adds that, so it is found, ordered and lost like any other with `from`.
	 */
	enum { STATED, IMPLIED_BY_VIEW, IMPLIED_BY_OUTPUT } origin;
	size_t whole;  /* for SOURCE_VIEW */
	size_t target; /* for OUTPUT_KEPT */
};

static inline bool buffer_lies_in_kept(const struct buffer_spec *buffer)
{
	return buffer->source == SOURCE_KEPT || buffer->source == SOURCE_VIEW;
}

/* The place in a device region where steps work on the buffer, or NULL. One that is kept, or is
 * to be, lives elsewhere. */
static inline const struct named_data *buffer_home(const struct buffer_spec *buffer)
{
	if (!buffer->wants_in_place || buffer->keep.name || buffer_lies_in_kept(buffer))
		return NULL;
	if (buffer->source == SOURCE_REGION && buffer->from.is_on_device)
		return &buffer->from;
	return buffer->to.is_on_device ? &buffer->to : NULL;
}

/* Whether both are the same kept buffer, or parts of it. */
bool buffers_share_kept(const struct buffer_spec *a, const struct buffer_spec *b);
/* For two that are settled: whether they have bytes of a kept buffer in common. */
bool buffers_overlap(const struct buffer_spec *a, const struct buffer_spec *b);
/* Sets the error's path to the key by which the buffer names a kept one. Returns false. */
bool buffer_locate_kept(const struct buffer_spec *buffer, struct error *err);

/* Whether the buffer stays on the device in memory that was not kept before. Other runners cannot
 * be given the memory of a writable buffer, so one that becomes read-only moves. */
static inline bool buffer_is_newly_kept(const struct buffer_spec *buffer)
{
	return buffer->keep.name &&
	       (buffer->source != SOURCE_KEPT || (buffer->is_readonly && !buffer->is_shared));
}

enum argument_kind {
	ARGUMENT_NULL,
	ARGUMENT_BUFFER,
	ARGUMENT_NUMBER,
	ARGUMENT_LIST,
	ARGUMENT_STRUCT,
	ARGUMENT_TEXTURE,
	ARGUMENT_SURFACE,
	ARGUMENT_SAMPLER, /* a shader's, with no buffer */
	ARGUMENT_TENSOR_MAP,
};

/* What a job says of a texture or a surface. The buffer and the kernel tell the rest. */
struct image_spec {
	struct sampler sampler;
	bool states_normalized;
	uint8_t channels; /* 0 if not stated */
};

/* Lists are in the buffer's own axis order, count elements, and are empty if not stated. */
struct tensor_map_spec {
	struct axes {
		uint64_t values[MAX_MAP_RANK];
		size_t count;
	} shape, strides, box, element_strides;
	uint64_t swizzle, interleave, l2_promotion;
	bool fills_nan;
	bool is_tf32;
};

/* An argument as written. What it becomes depends on the kernel's signature. */
struct argument {
	enum argument_kind kind;
	bool typed;               /* a number, or a list of them, written as {"int64": ...} */
	bool is_complex;          /* the list of its two parts */
	enum dtype dtype;         /* if typed */
	struct var_reference var; /* in the place of `number` */
	union {
		struct {
			size_t buffer;
			uint64_t offset; /* in elements */
			union {
				struct image_spec image;
				struct tensor_map_spec *map;
			};
		};
		struct number number;
		struct {
			struct argument *items;
			size_t n_items;
		};
	};
};

enum { COPY_SET, COPY_GET };

struct launch_spec {
	size_t kernel;
	struct argument *args;
	size_t n_args;
	/* x first, padded with ones. One that was left out is all zeros. */
	uint64_t block[3];
	uint64_t tile[3];
	uint64_t extent[3];  /* the `grid`, or the `size` */
	bool extent_is_size; /* divide by the tile to get the grid */
	uint64_t shared_bytes;
	uint64_t cluster[3];
	bool cooperative;
	struct variable_copy *copies[2]; /* by COPY_SET and COPY_GET */
	size_t n_copies[2];
};

struct step_list {
	struct step_spec *steps;
	size_t count;
};

struct gemm_spec {
	struct gemm_shape shape;
	size_t buffers[3];
	uint64_t offsets[3]; /* in elements */
};

/* Only the planner makes the last two. STEP_CHECK fails the job on a comparison's verdict. */
enum step_kind { STEP_LAUNCH, STEP_LOOP, STEP_OP, STEP_GEMM, STEP_CHECK };

struct step_spec {
	enum step_kind kind;
	size_t number; /* counts all of the job's steps from 0, in the order written */
	struct timing timing;
	struct step_list planned; /* what an op turns into */
	union {
		struct launch_spec launch;
		struct op_spec op;
		struct gemm_spec gemm;
		size_t verdict; /* the buffer that holds it */
		struct {
			uint64_t repeat;
			struct step_list body;
		} loop;
	};
};

struct job_spec {
	const char *label;  /* or NULL */
	const char *device; /* a UUID prefix, or NULL */
	enum api api;       /* as stated or as the kernels imply; else API_ANY */
	enum guard_mode guard;
	struct thread_memory thread_memory;
	bool isolate;
	bool is_prepared;      /* to be run many times */
	bool times_kernels;    /* a step with a user's kernel in it is timed */
	size_t differs_kernel; /* the built-in that such timing needs, and read-only buffers too */
	size_t link_kernel;    /* see struct plan */
	size_t mover_kernel;   /* likewise */
	double timeout;        /* in seconds */
	struct kernel_spec *kernels;
	size_t n_kernels;
	size_t n_user_kernels; /* they come first, and the planner adds built-in ones */
	struct buffer_spec *buffers;
	size_t n_buffers;
	struct step_list setup; /* what the daemon runs first, to make random buffers */
	struct step_list steps;
	size_t n_steps; /* those inside loops too */
	struct var *vars;
	const struct var **vars_by_name;
	size_t n_vars;
	struct size_use *size_uses; /* by place */
	size_t n_size_uses;
};

/* The var with this name, or NULL. */
const struct var *job_find_var(const struct job_spec *job, const char *name);

/* What a job may have. */
struct job_rules {
	const struct limits *limits;
	bool takes_values;
	/* The code that is held under a name, or NULL. It must outlive the job. May itself be NULL.
	 */
	const struct kernel_spec *(*find_code)(const struct job_rules *rules, const char *name);
};

/* Keeps nothing that points into `json`. Touches no global state, so it may run on any thread. */
bool job_parse(const cJSON *json, const struct job_rules *rules, struct arena *arena,
               struct job_spec *job, struct error *err);

/* What `hold` takes: a name, and the keys of a kernel that give its code. */
bool code_parse(const cJSON *json, struct arena *arena, struct kernel_spec *code,
                struct error *err);
/* Call once its code and headers are set. */
void kernel_take_digest(struct kernel_spec *kernel);

/* What `inspect` takes: a kernel, whose `entry` is empty to ask for all. */
struct inspection {
	struct kernel_spec kernel;
	const char *device;
	uint32_t target; /* from `arch`, or 0 */
	bool wants_sass, wants_cubin;
};

bool inspection_parse(const cJSON *json, struct arena *arena, struct inspection *inspection,
                      struct error *err);

/* Gives a buffer the layout of what it holds. What the job itself states of it must agree. */
bool buffer_adopt_layout(struct buffer_spec *buffer, enum dtype dtype, struct shape shape,
                         struct error *err);
/* For a step that is known to write the buffer. */
bool buffer_is_writable(const struct buffer_spec *buffer, struct error *err);
/* Works out the layouts that depend on others, once the kept buffers have adopted theirs. */
bool job_settle(struct job_spec *job, struct arena *arena, struct error *err);

/* The step with this number, or NULL. */
const struct step_spec *job_find_step(const struct job_spec *job, size_t number);
/* Sets the error's path to that of a step, such as "steps[2].steps[0]", followed by `suffix`. */
void job_locate_step(const struct job_spec *job, size_t number, const char *suffix,
                     struct error *err);
