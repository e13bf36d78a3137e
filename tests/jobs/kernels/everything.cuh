#pragma once

namespace detail {
template <class T> __global__ void scale(T *__restrict__ data, T factor)
{
	*data *= factor;
}
}
