/* For the stand-in driver in driver.c: every function that it does not define succeeds. */
#include "daemon/runner/cuda/driver.h"

#define X(function)                                                                        \
	__attribute__((weak)) CUresult do_##function(void) __asm__(IMPORT_NAME(function)); \
	CUresult do_##function(void)                                                       \
	{                                                                                  \
		return CUDA_SUCCESS;                                                       \
	}
DRIVER_FUNCTIONS(X)
