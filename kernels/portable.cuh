/* Lets CUDA compile the code in kernels/portable/, as shaders/portable.glsl lets GLSL. That code
 * keeps to what the two languages share, and takes addresses as numbers. */
#define FUNCTION __device__ __forceinline__
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define BYTES(dtype) (1 << ((0x3979390 >> (2 * (dtype))) & 3))

#define barrier __syncthreads
#define add_to_shared(variable, value) atomicAdd(&(variable), value)
#define lower_shared(variable, value) atomicMin(&(variable), value)
#define raise_shared(variable, value) atomicMax(&(variable), value)

#define load_u32(address) (*(const uint *)(address))
#define load_u64(address) (*(const u64 *)(address))
#define load_vector(address) __ldg((const uint4 *)(address))
#define store_u32(address, value) (*(uint *)(address) = (value))
#define store_u64(address, value) (*(u64 *)(address) = (value))
#define add_to_u32(address, value) atomicAdd((uint *)(address), value)

#define uintBitsToFloat __uint_as_float
#define floatBitsToUint __float_as_uint
#define uint64BitsToDouble __longlong_as_double
#define doubleBitsToUint64 __double_as_longlong

typedef uint4 uvec4;

FUNCTION int bit_length(uint value)
{
	return 32 - __clz(value);
}

FUNCTION int bit_length(u64 value)
{
	return 64 - __clzll(value);
}

/* From a float16's bits to a float32's. */
FUNCTION uint widen_float16(uint bits)
{
	Half value;

	value.bits = bits;
	return __float_as_uint(value);
}
