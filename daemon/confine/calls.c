/* seccomp: which system calls a child can make. Landlock alone would still let it connect to
 * sockets, signal processes, and truncate or chmod files. */
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/confine/parts.h"

/* Calls that touch only the process itself, what it has open, or paths that Landlock governs. */
static const char harmless[] =
        "access arch_prctl brk chdir clock_getres clock_gettime clock_nanosleep close close_range "
        "dup dup2 dup3 epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 exit exit_group "
        "faccessat faccessat2 fadvise64 fallocate fchdir fcntl fstat fstatfs ftruncate futex "
        "get_mempolicy getcpu getcwd getdents64 getegid geteuid getgid getpgrp getpid getppid "
        "getpriority getrandom getresgid getresuid getrlimit getrusage gettid gettimeofday getuid "
        "ioctl lseek lstat madvise mbind membarrier memfd_create mincore mlock mmap mprotect "
        "mremap msync munlock munmap nanosleep newfstatat open openat pipe pipe2 poll ppoll prctl "
        "pread64 preadv pselect6 pwrite64 pwritev read readlink readlinkat readv recvfrom recvmsg "
        "restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend "
        "rt_sigtimedwait sched_get_priority_max sched_get_priority_min sched_getaffinity "
        "sched_getparam sched_getscheduler sched_yield select sendmsg sendto set_mempolicy "
        "set_robust_list set_tid_address sigaltstack stat statfs statx sysinfo time times umask "
        "uname unlink unlinkat write writev";

static const char *const by_role[N_ROLES] = {
        /* nvcc starts a shell and a chain of tools. */
        [ROLE_COMPILER] = "clone execve fork mkdir mkdirat rename renameat rmdir "
                          "vfork wait4 waitid",
        /* CUDA does not start without a socket of its own, which nobody need connect to. */
        [ROLE_RUNNER] = "bind getsockopt listen setsockopt",
};

/* A call whose argument, under the mask, has the value. */
struct pattern {
	int call;
	unsigned argument;
	uint32_t mask;
	uint32_t value;
};

#define EQUALS UINT32_MAX,

/* Among the calls allowed above, those that would reach further. */
static const struct pattern exceptions[] = {
        /* The owner of a descriptor is sent signals. */
        {SCMP_SYS(fcntl), 1, EQUALS F_SETOWN},
        {SCMP_SYS(fcntl), 1, EQUALS F_SETOWN_EX},
        {SCMP_SYS(ioctl), 1, EQUALS FIOSETOWN},
        {SCMP_SYS(ioctl), 1, EQUALS SIOCSPGRP},
        /* Opening for reading can truncate too. */
        {SCMP_SYS(open), 1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC},
        {SCMP_SYS(open), 1, O_ACCMODE, O_ACCMODE},
        {SCMP_SYS(openat), 2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC},
        {SCMP_SYS(openat), 2, O_ACCMODE, O_ACCMODE},
        {SCMP_SYS(prctl), 0, EQUALS PR_SET_DUMPABLE},
        {SCMP_SYS(prctl), 0, EQUALS PR_SET_PDEATHSIG},
        /* Every namespace needs privileges, except the one that would grant them. */
        {SCMP_SYS(clone), 0, CLONE_NEWUSER, CLONE_NEWUSER},
        {SCMP_SYS(clone), 0, CLONE_PARENT, CLONE_PARENT},
};

static bool add_patterns(scmp_filter_ctx filter, uint32_t action, const struct pattern *patterns,
                         size_t count)
{
	for (const struct pattern *pattern = patterns; pattern < patterns + count; pattern++)
		if (seccomp_rule_add(filter, action, pattern->call, 1,
		                     SCMP_CMP64(pattern->argument, SCMP_CMP_MASKED_EQ,
		                                pattern->mask, pattern->value)))
			return false;
	return true;
}

static bool allow_named(scmp_filter_ctx filter, const char *names)
{
	char *copy = string_copy(names);
	bool ok = true;

	for (char *rest = copy, *name; ok && (name = strsep(&rest, " "));)
		ok = !seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name),
		                       0);
	free(copy);
	return ok;
}

/* 0 is the caller or, for kill, its process group, which it cannot leave. */
static bool allow_on_self(scmp_filter_ctx filter)
{
	const struct pattern on_self[] = {
	        {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
	        {SCMP_SYS(kill), 0, EQUALS 0},
	        {SCMP_SYS(prlimit64), 0, EQUALS 0},
	        {SCMP_SYS(sched_setaffinity), 0, EQUALS 0},
	        {SCMP_SYS(tgkill), 0, EQUALS getpid()},
	};

	return add_patterns(filter, SCMP_ACT_ALLOW, on_self, ARRAY_LENGTH(on_self));
}

/* Not for datagrams, which need no connect() to reach an address. CUDA looks for a server of its
 * own, and goes on only if it hears that there is none. */
static bool allow_unix_sockets(scmp_filter_ctx filter)
{
	enum { TYPE_MASK = 0xf };

	return !seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
	                         SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
	                         SCMP_A1(SCMP_CMP_MASKED_EQ, TYPE_MASK, SOCK_SEQPACKET)) &&
	       !seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(connect), 0);
}

bool confine_calls(enum role role, struct error *err)
{
	/* The C library falls back from a new call to an old one only on ENOSYS. */
	scmp_filter_ctx allowed = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	scmp_filter_ctx excepted = seccomp_init(SCMP_ACT_ALLOW);
	bool ok = allow_named(allowed, harmless) && allow_named(allowed, by_role[role]) &&
	          allow_on_self(allowed) && (role != ROLE_RUNNER || allow_unix_sockets(allowed)) &&
	          add_patterns(excepted, SCMP_ACT_ERRNO(EPERM), exceptions,
	                       ARRAY_LENGTH(exceptions)) &&
	          !seccomp_load(excepted) && !seccomp_load(allowed);

	seccomp_release(excepted);
	seccomp_release(allowed);
	return ok || error_set(err, ERR_INTERNAL, "cannot filter system calls with seccomp");
}
