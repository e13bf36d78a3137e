/* Usage: test-library SCENARIO [DEVICE SOURCE]
 * Uses libgpud on $GPUD_SOCKET, for tests/daemon/test_library.py. SOURCE is the kernel axpy,
 * unless the scenario says otherwise. */
#include <err.h>
#include <fcntl.h>
#include <gpud.h>
#include <locale.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"

#define CHECK(condition) \
	((condition) ? (void)0 : errx(EXIT_FAILURE, "line %d: %s", __LINE__, #condition))

static struct gpud_launch axpy = {.block = {4}};

static void succeeds(struct gpud_reply *reply)
{
	if (gpud_reply_error(reply))
		errx(EXIT_FAILURE, "unexpected error: %s", gpud_reply_json(reply, "error"));
	gpud_reply_free(reply);
}

static void fails(struct gpud_reply *reply, const char *kind, const char *words)
{
	if (!gpud_reply_error(reply) || strcmp(gpud_reply_error(reply), kind) != 0 ||
	    !strstr(gpud_reply_message(reply), words))
		errx(EXIT_FAILURE, "expected %s with \"%s\", not %s", kind, words,
		     gpud_reply_json(reply, ""));
	gpud_reply_free(reply);
}

static struct gpud_reply *run_axpy(struct gpud *gpud, struct gpud_arg y, struct gpud_arg x,
                                   struct gpud_arg a)
{
	struct gpud_arg args[] = {y, x, gpud_integer((int64_t)axpy.size[0]), a};

	return gpud_run(gpud, &axpy, args, ARRAY_LENGTH(args));
}

/* Only the first `n` elements are worked on, and the rest must come back as they were. */
static void check_axpy(struct gpud *gpud, size_t count, size_t n)
{
	float *x = calloc(count + 1, sizeof(*x));
	float *y = calloc(count + 1, sizeof(*y));

	for (size_t i = 0; i <= count; i++) {
		x[i] = (float)(i % 1000);
		y[i] = (float)(i % 7);
	}
	axpy.size[0] = n;
	succeeds(run_axpy(gpud, gpud_inout(GPUD_FLOAT32, y, count), gpud_in(GPUD_FLOAT32, x, count),
	                  gpud_real(0.5)));
	for (size_t i = 0; i <= count; i++)
		CHECK(y[i] == (float)(i % 7) + (i < n ? x[i] / 2 : 0));
	free(x);
	free(y);
}

static double usage(struct gpud *gpud, const char *path)
{
	struct gpud_reply *status = gpud_call(gpud, "status", NULL);
	double amount = gpud_reply_number(status, path);

	gpud_reply_free(status);
	return amount;
}

static void arrays(struct gpud *gpud)
{
	float x[] = {1, 2, 3, 4, 5};
	float y[] = {9, 9, 9, 9, 9};

	check_axpy(gpud, 0, 0);
	check_axpy(gpud, 5, 5);
	check_axpy(gpud, 200001, 200001);
	check_axpy(gpud, 33, 30);
	CHECK(usage(gpud, "result.users.0.pinned_bytes") == 4 * MIB);
	check_axpy(gpud, 8 * MIB, 1000);
	CHECK(usage(gpud, "result.users.0.pinned_bytes") == 64 * MIB);
	gpud_trim(gpud);
	CHECK(usage(gpud, "result.users.0.pinned_bytes") == 0);

	axpy.size[0] = 4;
	succeeds(run_axpy(gpud, gpud_out(GPUD_FLOAT32, y, 5), gpud_in(GPUD_FLOAT32, x, 5),
	                  gpud_json("3")));
	CHECK(y[0] == 3 && y[3] == 12 && y[4] == 0);
	succeeds(run_axpy(gpud, gpud_out(GPUD_FLOAT32, y, 5), gpud_in(GPUD_FLOAT32, x, 5),
	                  gpud_real(-INFINITY)));
	CHECK(y[0] == -INFINITY);
}

/* With the kernel coordinates. */
static void two_dimensions(struct gpud *gpud)
{
	struct gpud_launch launch = {axpy.source, axpy.entry,     axpy.device,
	                             2,           .size = {3, 5}, .block = {2, 2}};
	int32_t grid[5][3];
	struct gpud_arg args[] = {gpud_out(GPUD_INT32, grid, 15), gpud_integer(3), gpud_integer(5)};

	succeeds(gpud_run(gpud, &launch, args, ARRAY_LENGTH(args)));
	for (int i = 0; i < 15; i++)
		CHECK(grid[i / 3][i % 3] == i / 3 * 10 + i % 3);
}

static void wrong_arguments(struct gpud *gpud)
{
	float values[4] = {7};
	struct gpud_arg y = gpud_out(GPUD_FLOAT32, values, 4);
	struct gpud_arg x = gpud_in(GPUD_FLOAT32, values, 4);
	struct gpud_arg a = gpud_real(1);
	void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	axpy.size[0] = 4;
	fails(run_axpy(gpud, y, gpud_in(GPUD_INT32, values, 4), a), "invalid", "int32");
	fails(run_axpy(gpud, y, gpud_in(99, values, 4), a), "invalid", "args[1]: 99 is not");
	fails(run_axpy(gpud, y, gpud_in(GPUD_FLOAT32, NULL, 4), a), "invalid", "is NULL");
	fails(run_axpy(gpud, y, gpud_in(GPUD_FLOAT32, values, SIZE_MAX), a), "invalid", "no array");
	fails(run_axpy(gpud, y, gpud_in(GPUD_FLOAT32, unreadable, 4), a), "invalid", "cannot copy");
	fails(run_axpy(gpud, y, gpud_in(GPUD_FLOAT32, values, 1024 * GIB), a), "invalid",
	      "cannot copy");
	fails(run_axpy(gpud, gpud_out(GPUD_FLOAT32, "read-only", 2), x, a), "invalid",
	      "may not write");
	fails(run_axpy(gpud, y, (struct gpud_arg){0}, a), "invalid", "gpud_in()");
	fails(run_axpy(gpud, y, y, gpud_json("[1,")), "invalid", "args[3]: line 1");
	fails(run_axpy(gpud, y, y, gpud_json(NULL)), "invalid", "args[3]");
	fails(gpud_run(gpud, &axpy, (struct gpud_arg[]){y, x, gpud_integer(INT64_MIN + 1), a}, 4),
	      "invalid", "-9223372036854775807 is outside");
	fails(gpud_run(gpud, &axpy, NULL, 4), "invalid", "no list");
	CHECK(values[0] == 7);
	check_axpy(gpud, 5, 5);
}

static void wrong_launches(struct gpud *gpud)
{
	const char *source = axpy.source;
	const struct {
		struct gpud_launch launch;
		const char *words;
	} cases[] = {
	        {{.entry = "k"}, "needs `source`"},
	        {{source, .dimensions = 4}, "1 to 3"},
	        {{source, .size = {4, 4}}, "set `dimensions`"},
	        {{source, .job_keys = "[]"}, "job_keys: expected a JSON object"},
	        {{source, .job_keys = "{\"timeot\": 1}"}, "timeout"},
	        {{source, .kernel_keys = "{\"source\": \"\"}"}, "repeated"},
	        {{source, .step_keys = "{"}, "step_keys: line 1"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		fails(gpud_run(gpud, &cases[i].launch, NULL, 0), "invalid", cases[i].words);
	fails(gpud_run(gpud, NULL, NULL, 0), "invalid", "needs `source`");

	float y[8] = {0};
	axpy.size[0] = 0;
	fails(run_axpy(gpud, gpud_out(GPUD_FLOAT32, y, 4), gpud_in(GPUD_FLOAT32, y, 4),
	               gpud_real(1)),
	      "invalid", "`size` is 0");
	axpy.step_keys = "{\"grid\": [1]}";
	succeeds(run_axpy(gpud, gpud_out(GPUD_FLOAT32, y, 4), gpud_out(GPUD_FLOAT32, y + 4, 4),
	                  gpud_real(1)));
	fails(run_axpy(gpud, gpud_out(GPUD_FLOAT32, y, 4), gpud_out(GPUD_FLOAT32, y + 3, 4),
	               gpud_real(1)),
	      "invalid", "overlap");

	struct gpud_launch broken = axpy;
	broken.kernel_keys = "{\"defines\": {\"float\": \"no_such_type\"}}";
	struct gpud_reply *reply = gpud_run(gpud, &broken, NULL, 0);
	CHECK(strstr(gpud_reply_string(reply, "error.data.log") ?: "", "error"));
	fails(reply, "compile", "");
}

/* One run of axpy with arrays of its own: y = 1 + a * i. */
struct flight {
	uint64_t id;
	size_t count;
	int a;
	float *y;
};

/* Uses `kernel` if there is one, and else the launch. */
static struct flight take_off(struct gpud *gpud, struct gpud_kernel *kernel, size_t count, int a)
{
	struct flight flight = {.count = count, .a = a, .y = calloc(count + 1, sizeof(float))};
	float *x = calloc(count + 1, sizeof(*x));
	struct gpud_arg args[] = {gpud_inout(GPUD_FLOAT32, flight.y, count),
	                          gpud_in(GPUD_FLOAT32, x, count), gpud_integer((int64_t)count),
	                          a % 2 ? gpud_real(a) : gpud_integer(a)};

	for (size_t i = 0; i < count; i++) {
		x[i] = (float)(i % 100);
		flight.y[i] = 1;
	}
	axpy.size[0] = count;
	flight.id = kernel ? gpud_send_prepared(kernel, &count, args, ARRAY_LENGTH(args))
	                   : gpud_send_run(gpud, &axpy, args, ARRAY_LENGTH(args));
	explicit_bzero(x, count * sizeof(*x));
	explicit_bzero(args, sizeof(args));
	free(x);
	return flight;
}

static void land(struct flight flight, struct gpud_reply *reply)
{
	CHECK(gpud_reply_id(reply) == flight.id);
	succeeds(reply);
	for (size_t i = 0; i <= flight.count; i++)
		CHECK(flight.y[i] ==
		      (i < flight.count ? 1 + (float)flight.a * (float)(i % 100) : 0));
	free(flight.y);
}

static void wrong_values(struct gpud *gpud)
{
	float y = 7;
	struct gpud_arg args[] = {gpud_inout(GPUD_FLOAT32, &y, 1), gpud_in(GPUD_FLOAT32, &y, 1),
	                          gpud_real(1), gpud_real(2)};

	axpy.size[0] = 1;
	succeeds(gpud_run(gpud, &axpy, args, 4));
	args[2] = gpud_real(1.5);
	fails(gpud_run(gpud, &axpy, args, 4), "invalid", "1.5 is not a whole number");
	args[2] = gpud_real(1);
	args[3] = gpud_real(1e39);
	fails(gpud_run(gpud, &axpy, args, 4), "invalid", "args[3]");
	args[3] = gpud_real(1);
	axpy.size[0] = 1ULL << 50;
	fails(gpud_run(gpud, &axpy, args, 4), "limit", "size");
	axpy.size[0] = SIZE_MAX;
	fails(gpud_run(gpud, &axpy, args, 4), "invalid", "18446744073709551615");
	axpy.size[0] = 1;
	fails(gpud_run(gpud, &axpy, args, 3), "invalid", "args");
	succeeds(gpud_run(gpud, &axpy, args, 4));
	CHECK(y == 42);
}

/* The text changes, but stays at one address and keeps its length. */
static void changed_code(struct gpud *gpud)
{
	char source[KIB];
	char keys[] = "{\"defines\": {\"BROKEN\": 0}}";
	float x = 3;
	float y = 0;

	snprintf(source, sizeof(source), "%s#if BROKEN\n#error\n#endif\n", axpy.source);
	axpy.source = source;
	axpy.kernel_keys = keys;
	axpy.size[0] = 1;
	for (int i = 0; i < 4; i++) {
		strstr(source, "= a *")[-1] = "+-"[i % 2];
		succeeds(run_axpy(gpud, gpud_out(GPUD_FLOAT32, &y, 1), gpud_in(GPUD_FLOAT32, &x, 1),
		                  gpud_real(i)));
		CHECK(y == (float)(i % 2 ? -3 * i : 3 * i));
	}
	*strchr(keys, '0') = '1';
	fails(run_axpy(gpud, gpud_out(GPUD_FLOAT32, &y, 1), gpud_in(GPUD_FLOAT32, &x, 1),
	               gpud_real(1)),
	      "compile", "");
}

/* More kernels, and more jobs of one, than the library remembers. Their runs are still under way
 * when it forgets them. */
static void many_kernels(struct gpud *gpud)
{
	enum { COUNT = 700, N_KERNELS = 40 };
	static struct flight flights[COUNT];
	char kernel_keys[2 * N_KERNELS];
	char job_keys[2 * N_KERNELS];

	axpy.kernel_keys = kernel_keys;
	axpy.job_keys = job_keys;
	for (int i = 0; i < COUNT; i++) {
		snprintf(kernel_keys, sizeof(kernel_keys), "{%*s}", MIN(i, N_KERNELS), "");
		snprintf(job_keys, sizeof(job_keys), "{\"label\": \"%d\"}", i);
		flights[i] = take_off(gpud, NULL, 5, i);
	}
	CHECK(usage(gpud, "result.users.0.handles") < COUNT);
	for (int i = 0; i < COUNT; i++)
		land(flights[i], gpud_wait(gpud, flights[i].id));
}

/* More runs than the daemon takes at once, on both sides of the size that goes inline. */
static void pipelined(struct gpud *gpud)
{
	enum { COUNT = 5000 };
	static const size_t sizes[] = {0, 4096, 4097, 1, 4096, 4096, 4096, 200001, 4097};
	static struct flight flights[COUNT];
	uint64_t call = 0;

	for (size_t i = 0; i < COUNT; i++) {
		bool is_odd_size = i < 4 * ARRAY_LENGTH(sizes);

		flights[i] = take_off(gpud, NULL, is_odd_size ? sizes[i % ARRAY_LENGTH(sizes)] : 5,
		                      (int)i);
		if (i == COUNT / 2)
			call = gpud_send(gpud, "devices", NULL);
	}
	succeeds(gpud_wait(gpud, call));
	for (size_t i = COUNT; i--;)
		land(flights[i], gpud_wait(gpud, flights[i].id));
	CHECK(!gpud_receive(gpud, -1));
}

/* A run's result does not come over the socket, yet poll() must wake for it. */
static void polled(struct gpud *gpud)
{
	for (int i = 0; i < 50; i++) {
		struct flight flight = take_off(gpud, NULL, i % 10 ? 5 : 5000, i);
		struct gpud_reply *reply;

		while (!(reply = gpud_receive(gpud, 0)))
			CHECK(poll(&(struct pollfd){gpud_fd(gpud), gpud_events(gpud), 0}, 1, -1) ==
			      1);
		land(flight, reply);
	}
}

/* Failures of each sort, none of them taken yet, concern no other run. */
static void failures_in_flight(struct gpud *gpud)
{
	enum { COUNT = 40 };
	struct flight flights[COUNT];
	float y[4] = {7};
	struct gpud_arg args[] = {gpud_out(GPUD_FLOAT32, y, 4), gpud_in(GPUD_FLOAT32, y, 4),
	                          gpud_real(0.5), gpud_real(1)};
	uint64_t bad[3];

	for (int i = 0; i < COUNT; i++) {
		flights[i] = take_off(gpud, NULL, i % 4 ? 5 : 5000, i);
		if (i != COUNT / 2)
			continue;
		bad[0] = gpud_send_run(gpud, &axpy, args, 4);
		bad[1] = gpud_send_run(gpud, NULL, args, 4);
		bad[2] = gpud_send(gpud, "submit", "{");
	}
	for (int i = 0; i < COUNT; i++)
		land(flights[i], gpud_wait(gpud, flights[i].id));
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		fails(gpud_wait(gpud, bad[i]), "invalid", "");
	CHECK(y[0] == 7 && !gpud_receive(gpud, -1));
}

static void prepared(struct gpud *gpud)
{
	struct gpud_launch launch = axpy;
	char *source = strdup(axpy.source);
	float x[] = {1, 2, 3, 4, 5};
	float y[5];
	struct gpud_arg args[] = {gpud_out(GPUD_FLOAT32, y, 5), gpud_in(GPUD_FLOAT32, x, 5),
	                          gpud_integer(5), gpud_real(2)};

	launch.source = source;
	launch.size[0] = 4;
	struct gpud_kernel *kernel = gpud_prepare(gpud, &launch);
	explicit_bzero(source, strlen(source));
	free(source);
	succeeds(gpud_run_prepared(kernel, (size_t[]){5}, args, 4));
	CHECK(y[4] == 10);
	succeeds(gpud_run_prepared(kernel, NULL, args, 4));
	CHECK(y[3] == 8 && y[4] == 0);

	struct flight flights[] = {take_off(gpud, kernel, 5000, 1), take_off(gpud, kernel, 7, 2)};
	gpud_forget(kernel);
	gpud_forget(NULL);
	for (size_t i = 0; i < ARRAY_LENGTH(flights); i++)
		land(flights[i], gpud_wait(gpud, flights[i].id));
	CHECK(usage(gpud, "result.users.0.handles") == 0);
	fails(gpud_run_prepared(gpud_prepare(gpud, NULL), NULL, args, 4), "invalid", "`source`");

	/* gpud_close() frees the kernel, and the run that is under way. */
	gpud_send_prepared(gpud_prepare(gpud, &axpy), (size_t[]){5}, args, 4);
}

static void forked(struct gpud *gpud)
{
	struct flight flight = take_off(gpud, NULL, 5, 1);
	pid_t child = fork();

	if (!child) {
		gpud_close(gpud);
		_exit(EXIT_SUCCESS);
	}
	CHECK(waitpid(child, NULL, 0) == child);
	land(flight, gpud_wait(gpud, flight.id));
	check_axpy(gpud, 5, 5);
}

/* The daemon takes no run and goes away, while there are more than the channel holds. */
static void abandoned(struct gpud *gpud)
{
	enum { COUNT = 500 };
	static float y[8192] = {7};
	struct gpud_arg arg = gpud_inout(GPUD_FLOAT32, y, ARRAY_LENGTH(y));

	axpy.size[0] = 1;
	for (int i = 0; i < COUNT; i++)
		gpud_send_run(gpud, &axpy, &arg, 1);
	for (int i = 0; i < COUNT; i++)
		fails(gpud_receive(gpud, -1), "internal", "closed the connection");
	CHECK(y[0] == 7 && !gpud_receive(gpud, -1));
}

static void file_size_limit(struct gpud *gpud)
{
	static float values[100000];
	struct gpud_arg y = gpud_out(GPUD_FLOAT32, values, ARRAY_LENGTH(values));

	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){KIB, KIB}));
	check_axpy(gpud, 4, 4);
	fails(run_axpy(gpud, y, gpud_in(GPUD_FLOAT32, values, 4), gpud_real(1)), "limit",
	      "file size limit");
}

static void decimal_comma(struct gpud *gpud)
{
	CHECK(setlocale(LC_ALL, "") && *localeconv()->decimal_point == ',');
	check_axpy(gpud, 5, 5);

	struct gpud_reply *reply = gpud_call(
	        gpud, "submit",
	        "{\"buffers\": {\"x\": {\"dtype\": \"float64\", \"data\": [0.25, 1.5e-7], "
	        "\"output\": true}}}");
	CHECK(gpud_reply_number(reply, "result.buffers.x.data.1") == 1.5e-7);
	CHECK(!strcmp(gpud_reply_json(reply, "result.buffers.x.data"), "[0.25,1.5e-07]"));
	CHECK(*localeconv()->decimal_point == ',');
	gpud_reply_free(reply);
}

static void requests(struct gpud *gpud)
{
	uint64_t first = gpud_send(gpud, "status", NULL);
	uint64_t second = gpud_send(gpud, "devices", "{\n}");

	succeeds(gpud_wait(gpud, second));
	fails(gpud_wait(gpud, second), "invalid", "taken already");

	struct gpud_reply *status = gpud_receive(gpud, -1);
	CHECK(gpud_reply_id(status) == first && !gpud_reply_message(status));
	CHECK(!strcmp(gpud_reply_string(status, "result.version"), gpud_version()));
	CHECK(!strcmp(gpud_reply_json(status, "result.protocol"), "1"));
	CHECK(isnan(gpud_reply_number(status, "result.version")));
	CHECK(!gpud_reply_json(status, "result.users.-1") && !gpud_reply_json(status, "result..x"));
	gpud_reply_free(status);
	CHECK(!gpud_receive(gpud, -1));

	fails(gpud_call(gpud, "stauts", NULL), "invalid", "status");
	fails(gpud_call(gpud, NULL, NULL), "invalid", "method");
	fails(gpud_call(gpud, "jobs", "{},\n\"id\": 1"), "invalid", "line 1, column 3");
	fails(gpud_wait(gpud, gpud_attach(gpud, "r", -1)), "invalid", "Bad file descriptor");
	CHECK(!gpud_failure(gpud));
	gpud_send(gpud, "jobs", NULL); /* for gpud_close() to free */
}

static void regions(struct gpud *gpud)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	CHECK(write(fd, "\1\2\3", 3) == 3);
	uint64_t attach = gpud_attach(gpud, "r", fd);
	close(fd);

	struct gpud_reply *reply =
	        gpud_call(gpud, "submit",
	                  "{\"buffers\": {\"x\": {\"dtype\": \"uint8\", \"shape\": [3], "
	                  "\"region\": \"r\", \"output\": true}}}");
	CHECK(!strcmp(gpud_reply_json(reply, "result.buffers.x.data") ?: "", "[1,2,3]"));
	succeeds(reply);
	succeeds(gpud_wait(gpud, attach));
}

static void no_stale_data(struct gpud *gpud)
{
	succeeds(gpud_call(gpud, "submit",
	                   "{\"buffers\": {\"x\": {\"dtype\": \"int8\", \"data\": [1], "
	                   "\"keep\": \"x\"}}}"));
	uint64_t broken = gpud_send(gpud, "submit", "{\"buffers\": {\"x\": {\"keep\": \"x\",}}}");
	const char *read = "{\"buffers\": {\"x\": {\"from\": \"x\", \"output\": true}}}";

	/* By the second time the library has read the first error, but its caller has not. */
	for (int i = 0; i < 3; i++)
		fails(gpud_call(gpud, "submit", read), "lost", "x");
	fails(gpud_wait(gpud, broken), "invalid", "trailing comma");
	succeeds(gpud_call(gpud, "submit", read));
}

static void errors_out_of_order(struct gpud *gpud)
{
	const char *read = "{\"buffers\": {\"x\": {\"from\": \"x\", \"output\": true}}}";

	succeeds(gpud_call(gpud, "submit",
	                   "{\"buffers\": {\"x\": {\"dtype\": \"int8\", \"data\": [1], "
	                   "\"keep\": \"x\"}}}"));
	check_axpy(gpud, 5, 5);
	uint64_t typo = gpud_send(gpud, "submit", "{\"buffers\": {\"x\": {\"kepp\": \"x\"}}}");

	/* Its arrays are its own, so no failure concerns it. */
	check_axpy(gpud, 5, 5);
	/* A later error does not stand in for the one that has not been taken. */
	fails(gpud_call(gpud, "release", "{\"name\": \"y\"}"), "invalid", "no buffer");
	fails(gpud_call(gpud, "submit", read), "lost", "x");
	fails(gpud_wait(gpud, typo), "invalid", "kepp");
	succeeds(gpud_call(gpud, "submit", read));
}

/* The file changes before the daemon has even got the job, which waits in the library. */
static void changed_file(struct gpud *gpud)
{
	const char *read = "{\"buffers\": {\"x\": {\"dtype\": \"uint8\", \"shape\": [1], "
	                   "\"region\": \"r\", \"output\": true}}}";
	int writer = open("input", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	int reader = open("input", O_RDONLY | O_CLOEXEC);
	size_t size = 8 << 20; /* far more than the socket holds */
	char *ballast = calloc(size + 1, 1);

	CHECK(ballast && write(writer, "\1", 1) == 1);
	memset(ballast, 'x', size);
	uint64_t first = gpud_send(gpud, ballast, NULL);
	gpud_attach(gpud, "r", reader);
	uint64_t job = gpud_send(gpud, "submit", read);
	CHECK(write(writer, "\2", 1) == 1);
	fails(gpud_wait(gpud, job), "invalid", "was changed");
	fails(gpud_wait(gpud, first), "invalid", "unknown method");
	succeeds(gpud_call(gpud, "submit", read));
	close(reader);
	close(writer);
	free(ballast);
}

/* Prints how each request ends. They are far more than the socket holds, and are all sent first. */
static void flood(struct gpud *gpud)
{
	enum { COUNT = 20000 };
	struct gpud_reply *reply;

	for (int i = 0; i < COUNT; i++)
		gpud_send(gpud, "jobs", NULL);
	for (int left = COUNT; left;) {
		if ((reply = gpud_receive(gpud, 0))) {
			printf("%llu %s\n", (unsigned long long)gpud_reply_id(reply),
			       gpud_reply_error(reply) ?: "ok");
			gpud_reply_free(reply);
			left--;
		} else {
			CHECK(poll(&(struct pollfd){gpud_fd(gpud), gpud_events(gpud), 0}, 1, -1) ==
			      1);
		}
	}
}

static void silence(struct gpud *gpud)
{
	gpud_send(gpud, "jobs", NULL);
	CHECK(!gpud_receive(gpud, 20) && !gpud_failure(gpud));
}

/* Prints the error, which the connection must then keep giving. */
static void failure(struct gpud *gpud)
{
	struct gpud_reply *reply = gpud_call(gpud, "status", NULL);

	CHECK(gpud_failure(gpud));
	printf("%s: %s\n", gpud_reply_error(reply), gpud_reply_message(reply));
	fails(gpud_call(gpud, "jobs", NULL), gpud_reply_error(reply), gpud_failure(gpud));
	gpud_reply_free(reply);
}

static size_t count_inheritable_descriptors(void)
{
	size_t count = 0;

	for (int fd = 0; fd < 100; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

static void own_daemon(struct gpud *shared)
{
	size_t inheritable = count_inheritable_descriptors();
	struct gpud *gpud = gpud_start("/no/such/gpud");

	fails(gpud_call(gpud, "status", NULL), "internal", "cannot start /no/such/gpud");
	gpud_close(gpud);
	gpud = gpud_start(NULL);
	CHECK(!fcntl(gpud_fd(gpud), F_SETFL, O_NONBLOCK)); /* as libuv does to what it polls */
	check_axpy(gpud, 5, 5);
	CHECK(count_inheritable_descriptors() == inheritable);
	CHECK(fcntl(gpud_fd(shared), F_GETFD) == FD_CLOEXEC);

	int copy = dup(gpud_fd(gpud)); /* as a forked child would hold */
	gpud_close(gpud);
	close(copy);
}

static void *allocate_output(void *context, const char *buffer, const struct gpud_array *layout)
{
	CHECK(!strcmp(buffer, "y") && layout->dtype == GPUD_INT16);
	CHECK(layout->rank == 2 && layout->shape[0] == 3 && layout->shape[1] == 2);
	return context;
}

static const char *finish_job(struct gpud *gpud, struct gpud_job *job, void *output)
{
	gpud_job_start(gpud, job, &(struct gpud_job_options){0, allocate_output, output});
	CHECK(!gpud_job_reply(job) && gpud_job_wait(job, -1));
	return gpud_reply_error(gpud_job_reply(job)) ?: "";
}

static void whole_jobs(struct gpud *gpud)
{
	const int16_t expected[] = {1, 4, 2, 5, 3, 6};
	int16_t x[2][3] = {{1, 2, 3}, {4, 5, 6}};
	struct gpud_array transposed = {x, GPUD_INT16,        0,
	                                2, (int64_t[]){3, 2}, .strides = (int64_t[]){2, 6}};
	const char *text = "{\"buffers\": {\"y\": {\"data\": {\"$arg\": 0}, \"output\": true}}}";
	struct gpud_arg argument = gpud_array(&transposed);

	for (int run = 0; run < 3; run++) {
		struct gpud_job *job = gpud_job_create(text, &argument, 1);
		int16_t y[6] = {0};

		CHECK(!*finish_job(gpud, job, y) && !memcmp(y, expected, sizeof(y)));
		gpud_job_free(job);
	}

	struct gpud_job *broken[] = {gpud_job_create(text, NULL, 0), gpud_job_create("{", NULL, 0),
	                             gpud_job_read("/no/such/job.json")};
	for (size_t i = 0; i < ARRAY_LENGTH(broken); i++) {
		CHECK(!strcmp(finish_job(gpud, broken[i], NULL), "invalid"));
		CHECK(i == 0 || !gpud_job_request(broken[i]));
		gpud_job_free(broken[i]);
	}

	struct gpud_job *job = gpud_job_create(text, &argument, 1);
	CHECK(!strcmp(finish_job(gpud, job, NULL), "out_of_memory"));
	gpud_job_free(job);
	job = gpud_job_create(text, &argument, 1);
	gpud_job_start(gpud, job, NULL);
	gpud_job_cancel(job);
	CHECK(gpud_job_wait(job, 0) && !strcmp(gpud_reply_error(gpud_job_reply(job)), "cancelled"));
	gpud_job_free(job);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(struct gpud *gpud);
	} scenarios[] = {
	        {"arrays", arrays},
	        {"two_dimensions", two_dimensions},
	        {"wrong_arguments", wrong_arguments},
	        {"wrong_launches", wrong_launches},
	        {"wrong_values", wrong_values},
	        {"changed_code", changed_code},
	        {"many_kernels", many_kernels},
	        {"pipelined", pipelined},
	        {"polled", polled},
	        {"failures_in_flight", failures_in_flight},
	        {"prepared", prepared},
	        {"whole_jobs", whole_jobs},
	        {"forked", forked},
	        {"abandoned", abandoned},
	        {"file_size_limit", file_size_limit},
	        {"decimal_comma", decimal_comma},
	        {"requests", requests},
	        {"regions", regions},
	        {"no_stale_data", no_stale_data},
	        {"errors_out_of_order", errors_out_of_order},
	        {"changed_file", changed_file},
	        {"flood", flood},
	        {"silence", silence},
	        {"failure", failure},
	        {"own_daemon", own_daemon},
	};

	if (argc == 4) {
		axpy.device = argv[2];
		axpy.source = argv[3];
		axpy.entry = strstr(axpy.source, "__global__") ? "k" : NULL;
	}
	for (size_t i = 0; argc > 1 && i < ARRAY_LENGTH(scenarios); i++) {
		if (strcmp(argv[1], scenarios[i].name) != 0)
			continue;
		struct gpud *gpud = gpud_connect(NULL);
		scenarios[i].run(gpud);
		gpud_close(gpud);
		return EXIT_SUCCESS;
	}
	errx(EXIT_FAILURE, "usage: test-library SCENARIO [DEVICE SOURCE]");
}
