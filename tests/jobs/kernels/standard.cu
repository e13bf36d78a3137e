#include <assert.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned int uint;

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

__global__ void k(float *f, uint32_t *u, int64_t n)
{
	const float one = 1;

	assert(n < INT64_MAX && n < INT_MAX);
	f[0] = -INFINITY;
	f[1] = FLT_MAX / 0x1p127f + FLT_EPSILON;
	f[2] = NAN;
	f[3] = floorf(100 * M_PI);
	u[0] = UINT32_MAX;
	u[1] = (uint8_t)n + (uint)((uintptr_t)f % sizeof(float));
	u[2] = isinf(f[0]) && isnan(f[2]);
	memcpy(&u[3], &one, sizeof(one));
}
