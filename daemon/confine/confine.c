#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/confine/parts.h"

/* Under systemd there are none to drop, and the call is forbidden. */
static bool drop_capabilities(void)
{
	struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &self, held) &&
	       (!(held[0].permitted | held[1].permitted) || !syscall(SYS_capset, &self, none));
}

static bool drop_privileges(struct error *err)
{
	/* A core dump would hold a user's data, and crashes are a matter of course. */
	return (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && drop_capabilities() &&
	        !setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) && !prctl(PR_SET_DUMPABLE, 0)) ||
	       error_set(err, ERR_INTERNAL, "cannot drop privileges: %m");
}

/* NVIDIA's tools put a library into all processes below them. Confined, that waits for ever for its
 * tool to answer. */
static bool check_no_tool(struct error *err)
{
	static const struct {
		const char *variable, *tool, *command;
	} tools[] = {
	        {"NV_SANITIZER_INJECTION_PORT_BASE", "compute-sanitizer", "sanitize"},
	        {"NV_NSIGHT_INJECTION_PORT_BASE", "ncu", "profile"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
		if (getenv(tools[i].variable))
			return error_set(
			        err, ERR_UNSUPPORTED,
			        "gpud confines its processes, so they cannot run under %s; "
			        "use `gpuctl %s JOB.json` instead",
			        tools[i].tool, tools[i].command);
	return true;
}

bool confine_self(enum role role, const char *folder, struct error *err)
{
	/* When the machine runs out of memory, one job is to pay for it, and not the daemon. */
	file_write("/proc/self/oom_score_adj", (struct span){"1000", 4});
	return check_no_tool(err) && drop_privileges(err) &&
	       (!landlock_version() || confine_files(role, folder, err)) &&
	       confine_calls(role, err);
}

struct exposure {
	char *folder;
	struct error *why;
	bool is_found;
};

static void check_exposure(const char *readable, void *context)
{
	struct exposure *exposure = context;
	const char *folder = exposure->folder;
	size_t length = strcmp(readable, "/") ? strlen(readable) : 0;

	if (strncmp(folder, readable, length) != 0 || (folder[length] && folder[length] != '/'))
		return;
	exposure->is_found = true;
	error_format(exposure->why, ERR_DENIED, "%s lies within %s, which all jobs may read",
	             folder, readable);
}

bool confinement_holds(const char *const *folders, size_t count, struct error *why)
{
	struct exposure exposure = {.why = why};

	if (!landlock_version())
		return error_set(why, ERR_DENIED,
		                 "the kernel has no Landlock to confine jobs with");
	for (size_t i = 0; i < count; i++) {
		exposure.folder = realpath(folders[i], NULL);
		for (enum role role = 0; exposure.folder && role < N_ROLES; role++)
			readable_paths_visit(role, check_exposure, &exposure);
		free(exposure.folder);
	}
	return !exposure.is_found;
}
