/* Where CUDA's compilers, headers and libraries are: in the toolkit, or else in the wheels that
 * NVIDIA makes for Python. The daemon and its children each look, and come to the same answer. */
#pragma once

#include "base/arena.h"
#include "base/library.h"

/* A library may also lie in lib64 or Debian's multiarch folder, and have a version at its end. */
#define TOOLKIT_NVRTC "lib/libnvrtc.so"
#define TOOLKIT_NVRTC_BUILTINS "lib/libnvrtc-builtins.so"
#define TOOLKIT_DEVICE_RUNTIME "lib/libcudadevrt.a"
#define TOOLKIT_CUBLAS "lib/libcublas.so"

enum { TOOLKIT_OLDEST = 12 };

struct toolkit {
	/* Each has some of bin, include and lib. A toolkit is one folder, but wheels are several.
	 */
	const char **folders;
	size_t n_folders;
	int wheels_version; /* CUDA's major version, or 0 unless all the folders are wheels */
};

struct toolkit toolkit_locate(struct arena *arena);
/* CUDA's major version, by the name of NVRTC's file. It is 0 if there is no NVRTC. */
int toolkit_version(void);

/* The path of a file such as "bin/nvcc", for free(). If there is none, or the toolkit is too old,
 * it returns NULL, and fails with ERR_UNSUPPORTED and what to install. */
char *toolkit_find(const char *file, struct error *err);

bool toolkit_load(const char *file, const struct import *imports, size_t count, struct error *err);

/* Fails in the same way if the header would belong to a part of CUDA that is not installed. */
bool toolkit_check_header(const char *name, struct error *err);
