/* Landlock: which files a child can open. */
#include <fcntl.h>
#include <glob.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/confine/parts.h"

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define READ_WRITE (READ | LANDLOCK_ACCESS_FS_WRITE_FILE)
#define WORK_IN                                                                      \
	(READ_WRITE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE | \
	 LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_DIR)
/* All that the first version governs. What later ones added is left to the system call filter,
 * so that every kernel gives the same protection. */
#define GOVERNED (LANDLOCK_ACCESS_FS_MAKE_SYM * 2 - 1)

#define GPU_NODES "/dev/{dri,dxg,kfd,nvidia*,nvgpu,nvhost-*,nvmap}" /* the last three: Jetson */

struct ruleset {
	int fd;
	uint64_t to_read; /* what the readable paths allow */
};

long landlock_version(void)
{
	long version =
	        syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	return MAX(version, 0);
}

/* A path that cannot be opened is of no use to the child either, and gets no rule. */
static void allow(const struct ruleset *ruleset, const char *path, uint64_t access)
{
	struct landlock_path_beneath_attr rule = {access, open(path, O_PATH | O_CLOEXEC)};
	struct stat file;

	if (fstat(rule.parent_fd, &file))
		return;
	if (!S_ISDIR(file.st_mode))
		rule.allowed_access &= ~LANDLOCK_ACCESS_FS_READ_DIR;
	syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
	close(rule.parent_fd);
}

static void allow_reading(const char *path, void *context)
{
	const struct ruleset *ruleset = context;

	allow(ruleset, path, ruleset->to_read);
}

static void allow_driving(const struct ruleset *ruleset)
{
	glob_t nodes = {0};

	glob(GPU_NODES, GLOB_BRACE | GLOB_NOSORT, NULL, &nodes);
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		allow(ruleset, nodes.gl_pathv[i], READ_WRITE);
	globfree(&nodes);

	/* Held for good: procfs would else forget the folders, and the rules would go with them. */
	open("/proc/self/task", O_PATH | O_CLOEXEC);
	allow(ruleset, "/proc/self", READ);
	allow(ruleset, "/proc/self/task", READ_WRITE); /* CUDA must name its threads */
}

bool confine_files(enum role role, const char *folder, struct error *err)
{
	struct landlock_ruleset_attr governed = {.handled_access_fs = GOVERNED};
	struct ruleset ruleset = {
	        (int)syscall(SYS_landlock_create_ruleset, &governed, sizeof(governed), 0),
	        READ | (role == ROLE_COMPILER ? LANDLOCK_ACCESS_FS_EXECUTE : 0),
	};

	if (ruleset.fd < 0)
		return error_set(err, ERR_INTERNAL, "cannot make a Landlock ruleset: %m");
	readable_paths_visit(role, allow_reading, &ruleset);
	allow(&ruleset, "/dev/null", READ_WRITE);
	allow(&ruleset, folder, WORK_IN);
	if (role == ROLE_RUNNER)
		allow_driving(&ruleset);

	bool ok = !syscall(SYS_landlock_restrict_self, ruleset.fd, 0) ||
	          error_set(err, ERR_INTERNAL, "cannot enforce the Landlock ruleset: %m");
	close(ruleset.fd);
	return ok;
}
