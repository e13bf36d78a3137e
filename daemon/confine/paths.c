/* What a child may read: installed software, and what drivers need to know of the machine. */
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/confine/parts.h"
#include "daemon/ipc/toolkit.h"

#define LIBRARIES "{/etc/ld.so.cache,/lib{,64},/usr/lib{,64},/usr/local/lib{,64}}"

static const char *const patterns[N_ROLES][8] = {
        [ROLE_COMPILER] = {LIBRARIES, "/bin", "/etc/nvcc.profile", "/usr/{bin,include,libexec}",
                           "/usr/local/{bin,include,libexec}"},
        [ROLE_RUNNER] =
                {LIBRARIES, "/usr/local/nvidia", "/opt/amdgpu*", "/sys",
                 "{/etc,/usr/share,/usr/local/share}/{drirc*,egl,glvnd,libdrm,nvidia,vulkan}",
                 "/proc/{cpuinfo,devices,driver/nvidia*,meminfo,modules,sys/vm}",
                 "/dev/{random,urandom,zero}"},
};

struct visitor {
	void (*visit)(const char *path, void *context);
	void *context;
};

static void visit_path(const struct visitor *visitor, const char *path)
{
	char *real = realpath(path, NULL);

	if (real)
		visitor->visit(real, visitor->context);
	free(real);
}

static void visit_pattern(const struct visitor *visitor, const char *pattern)
{
	glob_t found = {0};

	glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		visit_path(visitor, found.gl_pathv[i]);
	globfree(&found);
}

static void visit_within(const struct visitor *visitor, const char *folder,
                         const char *const *names)
{
	for (; *names; names++) {
		char *path = string_format("%s/%s", folder, *names);

		visit_path(visitor, path);
		free(path);
	}
}

/* Such as PREFIX/share, where a driver that is installed by itself has its manifest. */
static void visit_data_folder(const struct visitor *visitor, const char *folder)
{
	visit_within(visitor, folder,
	             (const char *[]){"vulkan", "vulkan/../../lib", "vulkan/../../lib64", NULL});
}

/* PREFIX/share/vulkan/icd.d, or a manifest in it. */
static void visit_driver(const struct visitor *visitor, const char *path)
{
	char *copy = string_copy(path);
	const char *folder = fnmatch("*.json", path, 0) ? path : dirname(copy);
	char *data = string_format("%s/../..", folder);

	visit_path(visitor, path);
	visit_data_folder(visitor, data);
	free(data);
	free(copy);
}

/* An entry that is empty or "." would open up the daemon's working folder, and is passed over. */
static void visit_variable(const struct visitor *visitor, const char *name,
                           void (*visit)(const struct visitor *visitor, const char *path))
{
	char *list = string_copy(getenv(name) ?: "");

	for (char *rest = list, *path; (path = strsep(&rest, ":"));)
		if (path[strspn(path, "./")] || *path == '/')
			visit(visitor, path);
	free(list);
}

/* Packagers assemble the toolkit from links, so it also lies wherever its main files really do. */
static void visit_toolkit(const struct visitor *visitor)
{
	static const char *const parts[] = {"bin",  "bin/nvcc.profile", "include", "lib", "lib64",
	                                    "nvvm", "targets",          NULL};
	static const char *const main_files[] = {
	        "bin/nvcc",     "bin/nvdisasm",         "bin/ptxas",  "include/cuda.h",
	        TOOLKIT_CUBLAS, TOOLKIT_DEVICE_RUNTIME, TOOLKIT_NVRTC};
	struct arena arena = {0};
	struct toolkit toolkit = toolkit_locate(&arena);
	struct error ignored;

	for (size_t i = 0; i < toolkit.n_folders; i++)
		visit_within(visitor, toolkit.folders[i], parts);
	for (size_t i = 0; i < ARRAY_LENGTH(main_files); i++) {
		char *path = toolkit_find(main_files[i], &ignored);
		char *real = path ? realpath(path, NULL) : NULL;

		if (real)
			visit_within(visitor, dirname(real),
			             (const char *[]){".", "../nvvm", "../targets", NULL});
		free(real);
		free(path);
	}
	arena_free(&arena);
}

void readable_paths_visit(enum role role, void (*visit)(const char *path, void *context),
                          void *context)
{
	struct visitor visitor = {visit, context};

	for (const char *const *pattern = patterns[role]; *pattern; pattern++)
		visit_pattern(&visitor, *pattern);
	visit_toolkit(&visitor);
	visit_variable(&visitor, "GPUD_READABLE_PATHS", visit_path);
	visit_variable(&visitor, "LD_LIBRARY_PATH", visit_path);
	if (role == ROLE_RUNNER) {
		visit_variable(&visitor, "VK_DRIVER_FILES", visit_driver);
		visit_variable(&visitor, "VK_ADD_DRIVER_FILES", visit_driver);
		visit_variable(&visitor, "VK_ICD_FILENAMES", visit_driver);
		visit_variable(&visitor, "XDG_DATA_DIRS", visit_data_folder);
	}
}
