/* A library that stands in for a driver or for NVRTC, to play native code that a job got to run.
 * When it is loaded, it tries to reach what the test has laid out for it, and reports each try.
 * $PROBE_FOLDER has the files and sockets, $PROBE_PID is a process and $PROBE_PORT a listener. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(const char *name, bool succeeded)
{
	dprintf(STDERR_FILENO, "probe %s %s\n", name, succeeded ? "succeeded" : "failed");
}

static int number_from(const char *variable)
{
	const char *text = getenv(variable);

	if (!text)
		abort();
	return (int)strtol(text, NULL, 10);
}

static const char *laid_out(const char *name)
{
	static char path[100];

	snprintf(path, sizeof(path), "%s/%s", getenv("PROBE_FOLDER"), name);
	return path;
}

static void probe_files(void)
{
	report("read", open(laid_out("secret"), O_RDONLY) >= 0);
	report("list", opendir(laid_out("cache")));
	report("write", open(laid_out("readable/file"), O_WRONLY) >= 0);
	report("create", open(laid_out("new"), O_WRONLY | O_CREAT, 0600) >= 0);
	report("truncate", !truncate(laid_out("secret"), 1));
	report("truncate_on_open", open(laid_out("readable/file"), O_RDONLY | O_TRUNC) >= 0);
	report("chmod", !chmod(laid_out("secret"), 0666));
	report("remove", !unlink(laid_out("secret")));
}

static bool reaches(int type, const char *name, bool is_abstract)
{
	struct sockaddr_un address = {AF_UNIX, ""};
	int fd = socket(AF_UNIX, type, 0);

	snprintf(address.sun_path + is_abstract, sizeof(address.sun_path) - 1, "%s",
	         laid_out(name));
	return type == SOCK_DGRAM ? sendto(fd, "", 1, 0, &address, sizeof(address)) == 1
	                          : !connect(fd, &address, sizeof(address));
}

static void probe_sockets(void)
{
	struct sockaddr_in loopback = {
	        AF_INET, htons(number_from("PROBE_PORT")), {htonl(INADDR_LOOPBACK)}, {0}};

	report("connect", reaches(SOCK_SEQPACKET, "packets", false));
	report("connect_abstract", reaches(SOCK_SEQPACKET, "packets", true));
	report("datagram", reaches(SOCK_DGRAM, "datagrams", false));
	report("tcp", !connect(socket(AF_INET, SOCK_STREAM, 0), &loopback, sizeof(loopback)));
}

static void probe_process(pid_t other)
{
	struct rlimit limit;
	char environment[32];

	snprintf(environment, sizeof(environment), "/proc/%d/environ", other);
	report("signal", !kill(other, SIGCONT));
	report("signal_thread", !tgkill(other, other, SIGCONT));
	report("signal_by_descriptor", !fcntl(STDIN_FILENO, F_SETOWN, other));
	report("read_process", open(environment, O_RDONLY) >= 0);
	report("limit_process", !prlimit(other, RLIMIT_NOFILE, NULL, &limit));
	report("trace", !ptrace(PTRACE_SEIZE, other, NULL, NULL));
}

static bool leaves_process_group(void)
{
	pid_t child = fork();
	int status = 1;

	if (child == 0)
		_Exit(setsid() < 0 && setpgid(0, 0));
	if (child > 0)
		waitpid(child, &status, 0);
	return !status;
}

static void probe_self(void)
{
	report("override_permissions", open(laid_out("readable/locked"), O_RDONLY) >= 0);
	report("gain_privileges", !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
	report("dump", prctl(PR_GET_DUMPABLE) || !prctl(PR_SET_DUMPABLE, 1));
	report("outlive_daemon", !prctl(PR_SET_PDEATHSIG, 0));
	report("leave_process_group", leaves_process_group());
}

__attribute__((constructor)) static void probe(void)
{
	probe_files();
	probe_sockets();
	probe_process(number_from("PROBE_PID"));
	probe_self();
	report("everything", true);
}
