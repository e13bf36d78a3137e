/* Where the CUDA toolkit is: $CUDA_HOME, or where `configure` found it. */
#pragma once

/* The path of a file inside the toolkit, for free(). */
char *toolkit_path(const char *file);

#define TOOLKIT_NVRTC "lib64/libnvrtc.so"
