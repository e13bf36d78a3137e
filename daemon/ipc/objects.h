/* Textures, surfaces and tensor maps: the objects through which a kernel may reach a buffer. */
#pragma once

#include "base/base.h"

/* As what a kernel gets a buffer. */
enum binding_kind {
	BINDING_MEMORY, /* a pointer, or a descriptor that needs no more than its parameter tells */
	BINDING_TEXTURE,
	BINDING_SURFACE,
	BINDING_TENSOR_MAP, /* a struct tensor_map stands where the descriptor goes */
};

enum filter { FILTER_NEAREST, FILTER_LINEAR, N_FILTERS };
enum address_mode { ADDRESS_CLAMP, ADDRESS_WRAP, ADDRESS_MIRROR, ADDRESS_BORDER, N_ADDRESS_MODES };

struct sampler {
	uint8_t filter;     /* enum filter */
	uint8_t address;    /* enum address_mode; a border is all zeros */
	bool is_normalized; /* coordinates go from 0 to 1 */
};

enum layers { LAYERS_NONE, LAYERS_STACK, LAYERS_CUBE, LAYERS_CUBES, N_LAYERS };

enum { CUBE_FACES = 6 };

/* How a CUDA kernel reads a texture or a surface. A shader's types tell that. */
struct image_form {
	uint8_t rank;    /* of its coordinates, without the layer */
	uint8_t layers;  /* enum layers */
	uint8_t is_flat; /* it is only fetched by index, and so may lie in plain memory */
	uint8_t scales;  /* integer channels are read as 0 to 1, or -1 to 1 */
};

/* What a CUDA kernel's code does with one of these objects. Its signature shows only a number.
 * An offset has one for each way in which the code reads or writes there. */
struct object_use {
	uint32_t offset; /* among the kernel's value bytes, or one of the two below */
	uint8_t kind;    /* enum binding_kind */
	uint8_t rank;
	uint8_t layers; /* enum layers */
	uint8_t is_flat;
	uint8_t class;       /* enum dtype_class, of what it reads from a texture */
	uint8_t channels;    /* that it reads from a texture, at the least */
	uint8_t texel_bytes; /* that it reads or writes in a surface */
	uint8_t unused;
};

#define OFFSET_UNKNOWN UINT32_MAX /* the object comes from memory, or is chosen at run time */
#define OFFSET_ON_STACK (UINT32_MAX - 1) /* it is a thread's own copy */

struct object_uses {
	const struct object_use *first;
	size_t count;
};

static inline int object_use_compare(const void *one, const void *other)
{
	const struct object_use *a = one;
	const struct object_use *b = other;

	return a->kind != b->kind ? a->kind - b->kind
	                          : (a->offset > b->offset) - (a->offset < b->offset);
}

enum { TENSOR_MAP_BYTES = 128, MAX_MAP_RANK = 5 };

/* Axes are in the driver's order, the innermost first. */
struct tensor_map {
	uint64_t sides[MAX_MAP_RANK];
	uint64_t strides[MAX_MAP_RANK]; /* in bytes */
	uint64_t span;                  /* from its first byte to past its last */
	uint16_t box[MAX_MAP_RANK];
	uint16_t swizzle, interleave, l2_promotion; /* each in bytes, or 0 */
	uint8_t element_strides[MAX_MAP_RANK];
	uint8_t rank;
	uint8_t dtype;
	bool is_tf32;
	bool fills_nan;
	uint8_t unused[7];
};

_Static_assert(sizeof(struct tensor_map) <= TENSOR_MAP_BYTES, "it stands in a descriptor's place");
