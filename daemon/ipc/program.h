/* Compiled code, with a signature for each entry point that was asked for.
 * One description of types serves CUDA and Vulkan, so one binder checks arguments for both. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "daemon/ipc/objects.h"

enum type_kind {
	TYPE_SCALAR,
	TYPE_ARRAY, /* also a vector, and a matrix as an array of columns */
	TYPE_STRUCT,
	TYPE_POINTER,
	TYPE_OPAQUE, /* its members are unknown: a C++ class, a union, or void with a size of 0 */
	TYPE_N_KINDS,
};

#define ANY_DTYPE UINT32_MAX

struct type {
	uint32_t kind;   /* enum type_kind */
	uint32_t dtype;  /* of a scalar */
	uint32_t size;   /* an array of open length counts as empty */
	uint32_t align;  /* what its address must be a multiple of; at least 1 */
	uint32_t offset; /* of a member in its struct */
	uint32_t count;  /* a struct's members, or an array's elements (0 if its length is open) */
	uint32_t stride; /* between an array's elements, or structs that a reference indexes */
	uint32_t is_row_major; /* a matrix whose elements are its rows */
	uint32_t is_vector;    /* such as float4 or vec3, but not a matrix's column */
	/* The index of the element, the pointee, or the first of the members, which are adjacent.
	 * It is greater than this type's own, so there are no cycles. */
	uint32_t inner;
	/* These sum up the inner types, so that checking a buffer need not visit them all. */
	uint32_t dtypes;    /* a bit for each dtype that it holds */
	uint32_t data_size; /* its size without any padding */
};

enum parameter_kind {
	PARAMETER_VALUE,          /* any CUDA parameter, or a member of the push constants */
	PARAMETER_STORAGE_BUFFER, /* its type is the block, or the block's only member */
	PARAMETER_UNIFORM_BUFFER, /* its type is the block */
	PARAMETER_STORAGE_IMAGE,
	PARAMETER_STORAGE_TEXELS, /* GLSL's imageBuffer */
	PARAMETER_UNIFORM_TEXELS, /* samplerBuffer or textureBuffer */
	PARAMETER_COMBINED_IMAGE, /* such as sampler2D, which has its own sampler */
	PARAMETER_SAMPLED_IMAGE,  /* such as texture2D, which has none */
	PARAMETER_SAMPLER,
	PARAMETER_N_KINDS,
};

extern const char *const parameter_kind_names[PARAMETER_N_KINDS];

/* What a shader does with an image or a sampler, beyond fetching texels by their index. */
enum sampling {
	SAMPLING_OCCURS = BIT(0),
	SAMPLING_NEEDS_NORMALIZED =
	        BIT(1), /* in a way that Vulkan rules out for texel coordinates */
	SAMPLING_OF_INTEGERS = BIT(2),
	SAMPLING_COMPARES = BIT(3),
};

struct image_type {
	uint32_t rank; /* of its texels; layers or a cube's faces are one more side */
	uint32_t is_layered;
	uint32_t is_cube;
	uint32_t is_integer; /* to the shader; if not, integer channels are read as 0 to 1 */
	uint32_t dtype;      /* of a channel */
	uint32_t channels;   /* 0 if the shader declares no format */
};

struct parameter {
	uint32_t kind;   /* enum parameter_kind */
	uint32_t type;   /* an index into the signature's types */
	uint32_t offset; /* of a value, among the launch's value bytes */
	uint32_t set;    /* of a descriptor */
	uint32_t binding;
	uint32_t count;       /* of an array of descriptors; else 0 */
	uint32_t is_measured; /* the shader asks for its length */
	uint32_t is_used;     /* the shader reads or writes it */
	struct image_type image;
	uint32_t sampling;     /* bits of enum sampling */
	uint32_t first_member; /* among the signature's */
	uint32_t n_members;
	uint32_t read_only;  /* a pointer to const, or a readonly descriptor */
	char name[64];       /* empty if unknown */
	char type_name[128]; /* as a user would write it, such as "const float *" */
};

static inline bool parameter_is_block(const struct parameter *parameter)
{
	return parameter->kind == PARAMETER_STORAGE_BUFFER ||
	       parameter->kind == PARAMETER_UNIFORM_BUFFER;
}

static inline bool parameter_is_surface(const struct parameter *parameter)
{
	return parameter->kind == PARAMETER_STORAGE_IMAGE ||
	       parameter->kind == PARAMETER_STORAGE_TEXELS;
}

static inline bool parameter_is_texel_buffer(const struct parameter *parameter)
{
	return parameter->kind == PARAMETER_STORAGE_TEXELS ||
	       parameter->kind == PARAMETER_UNIFORM_TEXELS;
}

enum { MAX_MEMBER_DEPTH = 32 };

/* Of a shader's block or struct. Its own members follow it, one level deeper. */
struct member {
	uint32_t depth;
	uint32_t offset; /* in its struct */
	uint32_t stride; /* of an array */
	char name[64];
	char type_name[128];
};

/* A specialization constant. */
struct shader_constant {
	uint32_t id;
	uint32_t dtype;
	uint64_t bits; /* of its default */
	char name[64];
};

enum occupancy_limit {
	OCCUPANCY_THREADS,
	OCCUPANCY_REGISTERS,
	OCCUPANCY_SHARED_MEMORY,
	OCCUPANCY_BLOCKS,
	N_OCCUPANCY_LIMITS,
};

/* How many blocks of one size a multiprocessor holds. */
struct occupancy {
	uint32_t threads; /* 0 after the last */
	uint32_t blocks;
	uint32_t percent; /* of the threads that it can hold */
	uint32_t limit;   /* enum occupancy_limit */
};

/* What a CUDA kernel takes of a multiprocessor. Known only to an inspection. */
struct resources_used {
	uint32_t registers;
	uint32_t stack_bytes;
	uint32_t spill_store_bytes;
	uint32_t spill_load_bytes;
	uint32_t barriers;
	uint32_t max_threads;          /* by __launch_bounds__, or 0 */
	uint32_t block[3], cluster[3]; /* that it requires, or zeros */
	struct occupancy occupancy[5];
};

struct signature {
	const char *name;   /* as its source has it */
	const char *symbol; /* the entry point's name in the binary */
	/* In the order of `args`: for a shader, descriptors and then push constants. */
	const struct parameter *parameters;
	size_t n_parameters;
	const struct type *types;
	size_t n_types;
	const struct object_use *uses; /* by kind and offset; there are none for a cubin */
	size_t n_uses;
	uint32_t value_bytes;
	uint32_t block[3];     /* a shader's workgroup size; zeros for CUDA */
	uint32_t shared_bytes; /* that the code declares with a fixed size */
	struct resources_used used;
	const struct member *members;
	size_t n_members;
	const struct shader_constant *constants;
	size_t n_constants;
};

enum program_flag {
	PROGRAM_PRINTS = BIT(0),    /* it can call printf, or fail an assert */
	PROGRAM_USES_HEAP = BIT(1), /* what it fails to free is gone until the heap is renewed */
	PROGRAM_CALLS = BIT(2),     /* functions that are not inlined, which may recurse */
};

/* A __device__ or __constant__ variable. What one job leaves in it must not reach the next. */
struct variable {
	const char *name;
	const char *symbol;
	uint64_t size;
	bool is_writable; /* by kernels */
	/* Its own type is the first. There are none unless the request named the variable. */
	const struct type *types;
	size_t n_types;
};

struct program {
	struct span binary; /* a cubin, or SPIR-V */
	const char *ptx;    /* empty but for an inspection */
	const char *sass;   /* empty unless that asked for it */
	const char *log;    /* the compiler's warnings */
	uint32_t flags;
	const struct signature *entries; /* in the order of the request */
	size_t n_entries;
	const struct variable *variables;
	size_t n_variables;
};

void program_encode(struct bytes *out, const struct program *program);

/* Checks every index and string, for it may come from a child or a damaged cache. Offsets and
 * sizes are the binder's to check. The program points into `encoded` and the arena. */
bool program_decode(struct span encoded, struct arena *arena, struct program *program);

/* Looks for a variable by its name, with or without its namespace. Returns how many match. */
size_t program_find_variable(const struct program *program, const char *name, uint32_t *index);

/* For people: "const float *x", and "saxpy(float *y, const float *x, float a)". */
void parameter_print(struct bytes *out, const struct parameter *parameter);
void signature_print(struct bytes *out, const char *entry, const struct signature *signature);
