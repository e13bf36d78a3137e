/* The twin of kernels/portable.cuh, which has the contract. */
#define FUNCTION
#define SHARED shared
#define THREAD gl_LocalInvocationID.x
#define BLOCK gl_WorkGroupID.x

layout(local_size_x = THREADS) in;

POINTER(Word, uint, 4);
POINTER(DoubleWord, u64, 8);
POINTER(Vector, uvec4, 16);

#define add_to_shared atomicAdd
#define lower_shared atomicMin
#define raise_shared atomicMax

#define load_u32(address) Word(address).value
#define load_u64(address) DoubleWord(address).value
#define load_vector(address) Vector(address).value
#define store_u32(address, word) Word(address).value = (word)
#define store_u64(address, word) DoubleWord(address).value = (word)
#define add_to_u32(address, word) atomicAdd(Word(address).value, word)

int bit_length(uint value)
{
	return findMSB(value) + 1;
}

int bit_length(u64 value)
{
	uint high = uint(value >> 32);

	return high != 0 ? 32 + bit_length(high) : bit_length(uint(value));
}

/* A device may unpack a denormal as zero. */
uint widen_float16(uint bits)
{
	uint denormal = (bits & 0x8000) << 16 | floatBitsToUint(float(bits & 0x3ff) * (1.0 / 16777216.0));

	return (bits & 0x7c00) == 0 ? denormal : floatBitsToUint(unpackHalf2x16(bits).x);
}
