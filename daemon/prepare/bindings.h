/* Binds the parts of an argument that name a buffer: pointers, textures, surfaces, tensor maps. */
#pragma once

#include "daemon/ipc/device_info.h"
#include "daemon/ipc/program.h"
#include "daemon/spec/values.h"

enum { POINTER_SIZE = 8, MAX_VECTOR_ALIGNMENT = 16 };

/* The numbers in a plan that change, and those to check them with. */
struct patches {
	const struct value *values; /* of the run that the plan is made for */
	struct bytes last_rounds;   /* a uint64_t for each loop around the step at hand */
	struct bytes of_run;        /* of struct plan_patch */
	struct bytes of_loops;
};

struct argument_binder {
	const struct job_spec *job;
	const struct device_info *device;
	const struct signature *signature;
	struct bytes *bindings; /* of struct plan_binding, appended to */
	/* A span for each uniform block by value, and each table. They follow the job's buffers. */
	struct bytes *blocks;
	struct arena *arena; /* for their bytes */
	char *values;        /* the signature's value bytes, zeroed */
	uint64_t value_bytes;
	uint64_t values_at; /* where those are in the plan's data, or 0 in one of `blocks` */
	uint32_t block;     /* the buffer that holds that block, or NO_BUFFER */
	struct patches *patches;
	uint64_t *job_value_bytes; /* of all launches and blocks so far */
	size_t parameter;          /* the one being bound */
	bool is_in_struct;
	bool is_past_const; /* the parameter's `const` says nothing of these buffers */
	struct error *err;
};

/* `wanted` completes "it takes ...". Returns false. */
bool wrong_kind(const struct argument_binder *binder, const char *wanted,
                const struct argument *argument);
/* Whether so many bytes lie among the binder's values. */
bool check_room(const struct argument_binder *binder, uint64_t at, uint64_t size);
/* Call before making room for values. A signature can ask for far more than a job spells out. */
bool count_value_bytes(uint64_t *job_value_bytes, uint64_t more, struct error *err);

/* Gives a binder whose values are a new buffer of the plan, which starts as zeros. */
bool begin_block(const struct argument_binder *binder, uint64_t size,
                 struct argument_binder *inside);

/* Binds a buffer or null. With no `target`, any buffer fits. For a pointer, `address` is where
 * among the values it goes. */
bool bind_buffer_argument(const struct argument_binder *binder, const struct argument *argument,
                          const struct type *target, uint64_t address);

/* How the kernel uses what lies at `at`, as far as its code tells. */
struct object_uses find_uses(const struct argument_binder *binder, enum binding_kind kind,
                             uint64_t at);
/* These two are CUDA's, and write the object's 8 or 128 bytes at `at`. */
bool bind_texture(const struct argument_binder *binder, const struct argument *argument,
                  enum binding_kind kind, uint64_t at);
bool bind_tensor_map(const struct argument_binder *binder, const struct argument *argument,
                     uint64_t at);
/* For all of one CUDA launch's bindings. */
bool check_surfaces(const struct job_spec *job, const struct plan_binding *bindings, size_t count,
                    struct error *err);
