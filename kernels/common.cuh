/* Comes before the built-in kernels that take any dtype. A dtype is given by its number, and a
 * complex one by that of its parts. */
enum {
	BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64,
	FLOAT8_E4M3FN, FLOAT8_E5M2,
};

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

/* Rounds a value that is no NaN to the nearest even one. Only newer devices have an instruction. */
template <int Fraction, int Bias, unsigned Overflow> struct Float8 {
	unsigned char bits;

	__device__ explicit Float8(float value)
	{
		const int shift = 23 - Fraction;
		unsigned wide = __float_as_uint(fabsf(value));
		unsigned normal = ((wide + (1 << shift) / 2 - 1 + (wide >> shift & 1)) >> shift) - ((127 - Bias) << Fraction);
		unsigned denormal = __float2uint_rn(fabsf(value) * (1 << (Bias - 1 + Fraction)));

		bits = (__float_as_uint(value) >> 24 & 0x80) | (wide < (128 - Bias) << 23 ? denormal : min(normal, Overflow));
	}
};

template <int N, class First, class... Rest> struct Pick : Pick<N - 1, Rest...> {};
template <class First, class... Rest> struct Pick<0, First, Rest...> {
	typedef First type;
};

template <int Dtype>
using Type = typename Pick<Dtype, unsigned char, signed char, short, int, long long, unsigned char,
                           unsigned short, unsigned, u64, Half, Brain, float, double,
                           Float8<3, 7, 0x7f>, Float8<2, 15, 0x7c>>::type;

/* Elements that move together, in as few accesses as their alignment allows. */
template <class T, int N> struct alignas(N == 3 ? sizeof(T) : N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
	T at[N];
};

__device__ inline u64 block_number()
{
	return u64(blockIdx.y) * gridDim.x + blockIdx.x;
}
