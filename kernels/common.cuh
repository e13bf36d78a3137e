/* Comes before the built-in kernels that take any dtype. A dtype is given by its number. */
enum { BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

typedef unsigned long long u64;

/* These two stand in for cuda_fp16.h and cuda_bf16.h, which would slow every compile. */
struct Half {
	unsigned short bits;

	Half() = default;
	__device__ explicit Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
	__device__ operator float() const
	{
		float value;

		asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
		return value;
	}
};

struct Brain {
	unsigned short bits;

	Brain() = default;
	__device__ explicit Brain(float value)
	{
		unsigned wide = __float_as_uint(value);

		bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
	}
	__device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

template <int N, class First, class... Rest> struct Pick : Pick<N - 1, Rest...> {};
template <class First, class... Rest> struct Pick<0, First, Rest...> {
	typedef First type;
};

template <int Dtype>
using Type = typename Pick<Dtype, unsigned char, signed char, short, int, long long, unsigned char,
                           unsigned short, unsigned, u64, Half, Brain, float, double>::type;

/* Elements that move together, in as few accesses as their alignment allows. */
template <class T, int N> struct alignas(N == 3 ? sizeof(T) : N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
	T at[N];
};

__device__ inline u64 block_number()
{
	return u64(blockIdx.y) * gridDim.x + blockIdx.x;
}
