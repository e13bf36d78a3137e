#include <mathlib/twice.h>

#include "config.h"
#include "detail/step.cuh"

__global__ void k(int *out)
{
	*out = twice(BASE) + STEP;
}

#ifdef WITH_MAIN
#include <iostream>

int main()
{
	k<<<1, 1>>>(nullptr);
	std::cout << "done\n";
}
#endif
