#version 460
/* Comes before every built-in shader. They reach buffers by address, as their CUDA twins do,
 * which gives both the same arguments and spares the bounds checks of descriptors. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require

#define u64 uint64_t
#define UNROLL [[unroll]]

/* A dtype is given by its number, and a complex one by that of its parts. TYPE() is for the types
 * of 32 bits and more. */
#define BOOL 0
#define INT8 1
#define INT16 2
#define INT32 3
#define INT64 4
#define UINT8 5
#define UINT16 6
#define UINT32 7
#define UINT64 8
#define FLOAT16 9
#define BFLOAT16 10
#define FLOAT32 11
#define FLOAT64 12
#define FLOAT8_E4M3FN 13
#define FLOAT8_E5M2 14

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define TYPE(dtype) JOIN(TYPE_, dtype)
#define TYPE_3 int
#define TYPE_4 int64_t
#define TYPE_7 uint
#define TYPE_8 uint64_t
#define TYPE_11 float
#define TYPE_12 double

/* The constant holds each size's logarithm in two bits, since #if can only do arithmetic. */
#define BYTES(dtype) (1 << ((0x3979390 >> (2 * (dtype))) & 3))

#ifdef FORMAT
#if BYTES(FORMAT) == 1
#define BITS_OF_FORMAT uint8_t
#elif BYTES(FORMAT) == 2
#define BITS_OF_FORMAT uint16_t
#elif BYTES(FORMAT) == 4
#define BITS_OF_FORMAT uint
#else
#define BITS_OF_FORMAT u64
#endif
#endif

layout(buffer_reference) buffer Memory { uint unused; };
layout(buffer_reference) readonly buffer ConstMemory { uint unused; };

/* Declares Name, through which one `type` is read or written: AT(Name, memory, index). */
#define POINTER(Name, type, bytes) \
	layout(buffer_reference, buffer_reference_align = bytes) buffer Name { type value; }; \
	const u64 Name##_BYTES = bytes
#define AT(Name, memory, index) Name(u64(memory) + u64(index) * Name##_BYTES).value

uint block_number()
{
	return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

/* These round to the nearest even value, which Vulkan's own conversions do not promise. */
uint float_to_bfloat16(float value)
{
	uint bits = floatBitsToUint(value);

	return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* For a value that is no NaN, and a format with a shorter exponent than float32's. */
uint narrow_float(float value, int width, int fraction, int bias, uint overflow)
{
	int shift = 23 - fraction;
	uint bits = floatBitsToUint(abs(value));
	uint normal = ((bits + (1 << shift) / 2 - 1 + (bits >> shift & 1)) >> shift) - ((127 - bias) << fraction);
	uint denormal = uint(roundEven(abs(value) * float(1 << (bias - 1 + fraction))));

	return floatBitsToUint(value) >> 31 << (width - 1) | (bits < (128 - bias) << 23 ? denormal : min(normal, overflow));
}

uint float_to_float16(float value)
{
	return isnan(value) ? 0x7e00 : narrow_float(value, 16, 10, 15, 0x7c00);
}
