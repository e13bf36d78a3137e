#include "daemon/ipc/toolkit.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/base.h"

#ifndef CUDA_HOME
#define CUDA_HOME "/usr/local/cuda"
#endif

#define DISTRIBUTION_HOME "/usr" /* of Debian's and Ubuntu's own packages */
#define RUNTIME_HEADER "include/cuda_fp16.h"

static const struct part {
	const char *file;
	const char *wheel_13;
	const char *wheel_12;
	const char *headers[6]; /* how the names of its headers begin */
} parts[] = {
        {TOOLKIT_NVRTC, "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12", {0}},
        {TOOLKIT_NVRTC_BUILTINS, "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12", {0}},
        {TOOLKIT_CUBLAS, "nvidia-cublas", "nvidia-cublas-cu12", {0}},
        {"bin/nvcc", "nvidia-cuda-nvcc", NULL, {0}},
        {"bin/nvlink", "nvidia-cuda-nvcc", NULL, {0}},
        {TOOLKIT_DEVICE_RUNTIME, "nvidia-cuda-runtime", NULL, {0}},
        {"bin/ptxas", "nvidia-cuda-nvcc", "nvidia-cuda-nvcc-cu12", {0}},
        {RUNTIME_HEADER,
         "nvidia-cuda-runtime",
         "nvidia-cuda-runtime-cu12",
         {"cuda_", "cooperative_groups", "mma.h", "math_constants.h", "vector_"}},
        {"include/crt/mma.h", "nvidia-cuda-crt", "nvidia-cuda-nvcc-cu12", {"crt/"}},
        {"include/nv/target",
         "nvidia-cuda-cccl",
         "nvidia-cuda-cccl-cu12",
         {"nv/", "cuda/", "cub/", "thrust/"}},
        {"include/curand_kernel.h", "nvidia-curand", "nvidia-curand-cu12", {"curand"}},
};

/* What NVIDIA's wheels put into the folder `nvidia`, by the version of CUDA. */
static const struct layout {
	int version;
	const char *folders[7];
} layouts[] = {
        {13, {"cu13"}},
        {12, {"cuda_nvrtc", "cuda_runtime", "cuda_cccl", "cuda_nvcc", "cublas", "curand"}},
};

static bool begins_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* The link without a version, or else the newest, since wheels have no such link. */
static const char *find_library(struct arena *arena, const char *folder, const char *name)
{
	DIR *listing = opendir(folder);
	const char *best = "";

	if (!listing)
		return NULL;
	for (const struct dirent *entry; strcmp(best, name) != 0 && (entry = readdir(listing));)
		if (!strcmp(entry->d_name, name) ||
		    (begins_with(entry->d_name, name) && strverscmp(entry->d_name, best) > 0))
			best = arena_string(arena, entry->d_name);
	closedir(listing);
	return *best ? arena_format(arena, "%s/%s", folder, best) : NULL;
}

static const char *find_below(struct arena *arena, const char *folder, const char *file)
{
	if (!begins_with(file, "lib/")) {
		const char *path = arena_format(arena, "%s/%s", folder, file);

		return access(path, F_OK) ? NULL : path;
	}
	struct utsname host;
	uname(&host);

	const char *places[] = {"lib64", "lib",
	                        arena_format(arena, "lib/%s-linux-gnu", host.machine)};
	const char *path = NULL;
	for (size_t i = 0; !path && i < ARRAY_LENGTH(places); i++)
		path = find_library(arena, arena_format(arena, "%s/%s", folder, places[i]),
		                    file + strlen("lib/"));
	return path;
}

static const char *find(struct arena *arena, const struct toolkit *toolkit, const char *file)
{
	const char *path = NULL;

	for (size_t i = 0; !path && i < toolkit->n_folders; i++)
		path = find_below(arena, toolkit->folders[i], file);
	return path;
}

static void add_folder(struct arena *arena, struct toolkit *toolkit, const char *folder)
{
	const char **folders = ARENA_NEW(arena, const char *, toolkit->n_folders + 1);

	for (size_t i = 0; i < toolkit->n_folders; i++)
		folders[i] = toolkit->folders[i];
	folders[toolkit->n_folders++] = folder;
	toolkit->folders = folders;
}

/* gpud's own wheel has its programs in site-packages/gpud/bin, beside site-packages/nvidia. */
static const char *wheels_beside_program(struct arena *arena)
{
	char *self = realpath("/proc/self/exe", NULL);
	char *bin = self ? dirname(arena_string(arena, self)) : NULL;

	free(self);
	if (!bin || access(arena_format(arena, "%s/../_programs.py", bin), F_OK))
		return "";
	return arena_format(arena, "%s/nvidia", dirname(dirname(bin)));
}

static void add_wheels(struct arena *arena, struct toolkit *toolkit, const struct layout *layout)
{
	char *rest = arena_string(arena, getenv("GPUD_CUDA_WHEELS") ?: "");

	for (const char *nvidia = wheels_beside_program(arena); nvidia; nvidia = strsep(&rest, ":"))
		for (const char *const *name = layout->folders; *nvidia == '/' && *name; name++) {
			const char *folder = arena_format(arena, "%s/%s", nvidia, *name);

			if (!access(folder, F_OK))
				add_folder(arena, toolkit, folder);
		}
}

static int version_of(struct arena *arena, const struct toolkit *toolkit)
{
	const char *path = find(arena, toolkit, TOOLKIT_NVRTC);
	char *real = path ? realpath(path, NULL) : NULL;
	const char *suffix = real ? strstr(strrchr(real, '/'), ".so.") : NULL;
	int version = suffix ? (int)strtol(suffix + strlen(".so."), NULL, 10) : 0;

	free(real);
	return version;
}

static bool is_too_old(struct arena *arena, const struct toolkit *toolkit)
{
	int version = version_of(arena, toolkit);

	return version && version < TOOLKIT_OLDEST;
}

/* Containers for running CUDA programs have the toolkit's libraries but not its headers. */
static bool is_whole(struct arena *arena, const struct toolkit *toolkit)
{
	return find(arena, toolkit, RUNTIME_HEADER) && find(arena, toolkit, TOOLKIT_NVRTC);
}

/* NVRTC decides, since the headers must be of its version. Without it, any part may serve. */
struct toolkit toolkit_locate(struct arena *arena)
{
	const char *home = getenv("CUDA_HOME");
	struct toolkit toolkit = {0};
	struct toolkit packaged = {0};

	add_folder(arena, &toolkit, home && *home ? home : CUDA_HOME);
	if (is_whole(arena, &toolkit) && !is_too_old(arena, &toolkit))
		return toolkit;
	for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
		struct toolkit wheels = {.wheels_version = layouts[i].version};

		add_wheels(arena, &wheels, &layouts[i]);
		if (find(arena, &wheels, TOOLKIT_NVRTC))
			return wheels;
		add_wheels(arena, &toolkit, &layouts[i]);
	}
	add_folder(arena, &packaged, DISTRIBUTION_HOME);
	return is_whole(arena, &packaged) ? packaged : toolkit;
}

int toolkit_version(void)
{
	struct arena arena = {0};
	struct toolkit toolkit = toolkit_locate(&arena);
	int version = version_of(&arena, &toolkit);

	arena_free(&arena);
	return version;
}

static const struct part *part_with(const char *file)
{
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (!strcmp(parts[i].file, file))
			return &parts[i];
	return NULL;
}

static void advise(const struct toolkit *toolkit, const char *file, struct error *err)
{
	const struct part *part = part_with(file);

	if (!toolkit->wheels_version || !part)
		error_format(err, ERR_UNSUPPORTED,
		             "%s has no %s; install the CUDA toolkit and set CUDA_HOME for the "
		             "daemon, or give gpud's wheel its extra: pip install 'gpud[cuda]'",
		             toolkit->folders[0], file);
	else if (toolkit->wheels_version == 12 && part->wheel_12)
		error_format(err, ERR_UNSUPPORTED,
		             "NVIDIA's wheels lack %s: pip install %s, in the version of NVRTC's",
		             file, part->wheel_12);
	else
		error_format(
		        err, ERR_UNSUPPORTED,
		        "NVIDIA's wheels lack %s: pip install 'gpud[cuda]', which brings %s 13",
		        file, part->wheel_13);
}

char *toolkit_find(const char *file, struct error *err)
{
	struct arena arena = {0};
	struct toolkit toolkit = toolkit_locate(&arena);
	const char *found = find(&arena, &toolkit, file);
	char *path = NULL;

	if (is_too_old(&arena, &toolkit))
		error_format(err, ERR_UNSUPPORTED,
		             "%s has CUDA %d, but gpud needs %d.0 or later; install that and set "
		             "CUDA_HOME for the daemon, or: pip install 'gpud[cuda12]'",
		             toolkit.folders[0], version_of(&arena, &toolkit), TOOLKIT_OLDEST);
	else if (found)
		path = string_copy(found);
	else
		advise(&toolkit, file, err);
	arena_free(&arena);
	return path;
}

bool toolkit_load(const char *file, const struct import *imports, size_t count, struct error *err)
{
	char *path = toolkit_find(file, err);
	bool ok = path && library_load(path, imports, count, err);

	free(path);
	return ok;
}

bool toolkit_check_header(const char *name, struct error *err)
{
	for (const struct part *part = parts; part < parts + ARRAY_LENGTH(parts); part++)
		for (const char *const *start = part->headers; *start; start++) {
			if (!begins_with(name, *start))
				continue;
			char *path = toolkit_find(part->file, err);
			bool is_installed = path;

			free(path);
			return is_installed;
		}
	return true;
}
