/* What a child may read: installed software, and what drivers need to know of the machine. */
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/confine/parts.h"
#include "daemon/ipc/toolkit.h"

#define LIBRARIES "{/etc/ld.so.cache,/lib{,64},/usr/lib{,64},/usr/local/lib{,64}}"

static const char *const patterns[N_ROLES][8] = {
        [ROLE_COMPILER] = {LIBRARIES, "/bin", "/usr/{bin,include,libexec}",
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

/* A driver that is installed by itself has PREFIX/share/vulkan/icd.d/NAME.json and PREFIX/lib. */
static void visit_driver(const struct visitor *visitor, const char *manifest)
{
	char *copy = string_copy(manifest);
	char *libraries = string_format("%s/../../../lib", dirname(copy));

	visit_path(visitor, manifest);
	visit_path(visitor, libraries);
	free(libraries);
	free(copy);
}

/* An empty or relative entry would open up the daemon's working folder, and is passed over. */
static void visit_variable(const struct visitor *visitor, const char *name,
                           void (*visit)(const struct visitor *visitor, const char *path))
{
	char *list = string_copy(getenv(name) ?: "");

	for (char *rest = list, *path; (path = strsep(&rest, ":"));)
		if (*path == '/')
			visit(visitor, path);
	free(list);
}

/* Packagers assemble the toolkit from links, which may lead anywhere. */
static void visit_toolkit(const struct visitor *visitor)
{
	static const char *const parts[] = {"bin", "include", "lib64", "nvvm", "targets"};

	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		char *path = toolkit_path(parts[i]);

		visit_path(visitor, path);
		free(path);
	}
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
	}
}
