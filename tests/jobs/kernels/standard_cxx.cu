#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <type_traits>

template <typename T, typename = std::enable_if_t<std::is_floating_point<T>::value>>
__host__ __device__ inline T bounded(T x)
{
	return std::max(T(0), std::min(x, T(10)));
}

__global__ void k(float *out, std::size_t n)
{
	out[0] = std::numeric_limits<float>::infinity();
	out[1] = bounded(float(n));
	out[2] = std::sqrt(float(n)) + std::abs(-0.5f) + std::floor(std::exp(1.0f));
	out[3] = std::numeric_limits<std::int8_t>::min();
	out[4] = std::isinf(out[0]) + std::pow(2.0f, 0.0f) + std::fmax(1.0f, 2.0f);
}
