/* libgpud: runs jobs on GPUs through the gpud daemon. The manual is libgpud(3).
 *
 * Every request gets exactly one reply, and every failure is such a reply, be it a wrong
 * argument, a missing daemon or a crashed kernel. Threads may share a connection. */
#ifndef GPUD_H
#define GPUD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct gpud;        /* a connection */
struct gpud_code;   /* a kernel of a job, with its files read */
struct gpud_job;    /* one run of a job, with its arrays and files */
struct gpud_kernel; /* a launch that the daemon keeps ready */
struct gpud_reply;  /* the caller's, until gpud_reply_free(); it may outlive the connection */

const char *gpud_version(void);

/* Connections. These three never return NULL: one that failed answers each request with why. */

/* With no path, uses $GPUD_SOCKET, or else the system's socket. */
struct gpud *gpud_connect(const char *path);
/* Starts a daemon for this connection alone. With no program, finds gpud on the PATH. */
struct gpud *gpud_start(const char *program);
/* The same with the daemon's flags, in a list that ends with NULL. */
struct gpud *gpud_start_with(const char *program, const char *const *flags);
/* Why the connection is of no more use, or NULL while it is. */
const char *gpud_failure(const struct gpud *gpud);
/* Gives back the memory that is pooled for arrays. That also happens after 10 idle seconds. */
void gpud_trim(struct gpud *gpud);
/* Fails the connection's requests, which wakes any thread that waits, and cancels its jobs. Waits
 * for a daemon of its own to exit. In a forked child it only lets go of the socket. */
void gpud_hang_up(struct gpud *gpud);
/* Hangs up, and frees the connection. Free its jobs first. Takes NULL. */
void gpud_close(struct gpud *gpud);

/* Requests. `params` is JSON text, or NULL. */

/* Waits for the reply, and never returns NULL. */
struct gpud_reply *gpud_call(struct gpud *gpud, const char *method, const char *params);
/* These never block, and return the request's id; ids count up from 1. The caller keeps `fd`. */
uint64_t gpud_send(struct gpud *gpud, const char *method, const char *params);
uint64_t gpud_attach(struct gpud *gpud, const char *region, int fd);
/* Waits for one request's reply, and never returns NULL. Others are kept for later. */
struct gpud_reply *gpud_wait(struct gpud *gpud, uint64_t id);
/* The same, but NULL if the time runs out or a signal interrupts the wait. */
struct gpud_reply *gpud_wait_for(struct gpud *gpud, uint64_t id, int timeout_ms);
/* Drops a request's reply, now or when it comes. */
void gpud_discard(struct gpud *gpud, uint64_t id);
/* The next reply to any request. NULL if none is awaited, if the time runs out, or if a signal
 * interrupts the wait. A negative timeout never runs out. */
struct gpud_reply *gpud_receive(struct gpud *gpud, int timeout_ms);

/* For event loops: once gpud_receive(gpud, 0) has returned NULL, poll() this descriptor for
 * these events, and receive again. */
int gpud_fd(const struct gpud *gpud);
short gpud_events(const struct gpud *gpud);

/* Replies. Their strings last as long as they do. */

uint64_t gpud_reply_id(const struct gpud_reply *reply);
/* The error's kind, such as "compile", and its message. Both are NULL after a success. */
const char *gpud_reply_error(const struct gpud_reply *reply);
const char *gpud_reply_message(const struct gpud_reply *reply);
/* The value at a path such as "result.steps.0.time_us.median" or "error.data.log"; "" is the
 * whole reply. If there is none of that type, they give NULL, NaN and NULL. */
const char *gpud_reply_string(const struct gpud_reply *reply, const char *path);
double gpud_reply_number(const struct gpud_reply *reply, const char *path);
const char *gpud_reply_json(struct gpud_reply *reply, const char *path);
/* Whether a job that succeeded has printed anything, or has a compiler's warnings. */
int gpud_reply_has_text(const struct gpud_reply *reply);
/* Takes NULL. */
void gpud_reply_free(struct gpud_reply *reply);

/* One kernel on the caller's arrays. */

enum gpud_dtype {
	GPUD_BOOL,
	GPUD_INT8,
	GPUD_INT16,
	GPUD_INT32,
	GPUD_INT64,
	GPUD_UINT8,
	GPUD_UINT16,
	GPUD_UINT32,
	GPUD_UINT64,
	GPUD_FLOAT16,
	GPUD_BFLOAT16,
	GPUD_FLOAT32,
	GPUD_FLOAT64,
	GPUD_FLOAT8_E4M3FN,
	GPUD_FLOAT8_E5M2,
	GPUD_COMPLEX64, /* a real and an imaginary float */
	GPUD_COMPLEX128
};

struct gpud_array;

/* Make these with the functions below, which borrow what they are given. */
struct gpud_arg {
	int kind;
	enum gpud_dtype dtype;
	size_t count;
	union {
		void *array;
		int64_t integer;
		double real;
		const char *json;
		const struct gpud_array *view;
		struct gpud_code *code;
	} value;
};

/* Arrays of `count` elements. On the device, an `out` array starts as zeros. */
struct gpud_arg gpud_in(enum gpud_dtype dtype, const void *array, size_t count);
struct gpud_arg gpud_out(enum gpud_dtype dtype, void *array, size_t count);
struct gpud_arg gpud_inout(enum gpud_dtype dtype, void *array, size_t count);
/* Values, which become the parameter's declared type or are refused. */
struct gpud_arg gpud_integer(int64_t value);
struct gpud_arg gpud_real(double value);
/* Any other argument of a job, such as "[640, 480]". */
struct gpud_arg gpud_json(const char *json);

/* `source` and `size` are needed. Leave at zero what else you do not need. */
struct gpud_launch {
	const char *source;  /* CUDA C++, PTX or GLSL */
	const char *entry;   /* the function; a shader needs none */
	const char *device;  /* a UUID prefix */
	unsigned dimensions; /* that `size` and `block` have; 0 means 1 */
	size_t size[3];      /* threads in all, rounded up to whole blocks */
	size_t block[3];     /* threads in a block; a shader has its own */
	/* JSON objects with more keys for the job, its kernel and its step. */
	const char *job_keys;
	const char *kernel_keys;
	const char *step_keys;
};

/* Waits for the reply, and never returns NULL. Arrays are written only if the job succeeds. */
struct gpud_reply *gpud_run(struct gpud *gpud, const struct gpud_launch *launch,
                            const struct gpud_arg *args, size_t n_args);
/* The same without waiting for the job; returns the request's id. Inputs are copied at once.
 * Outputs are written during some later call, so keep them until you have taken the reply. */
uint64_t gpud_send_run(struct gpud *gpud, const struct gpud_launch *launch,
                       const struct gpud_arg *args, size_t n_args);

/* Those two compare the launch's code with what they were given before. For code so large that this
 * shows, prepare the launch yourself. That copies it, and never returns NULL. */
struct gpud_kernel *gpud_prepare(struct gpud *gpud, const struct gpud_launch *launch);
/* `size` has a side for each of the launch's dimensions, or is NULL for the launch's own. */
struct gpud_reply *gpud_run_prepared(struct gpud_kernel *kernel, const size_t *size,
                                     const struct gpud_arg *args, size_t n_args);
uint64_t gpud_send_prepared(struct gpud_kernel *kernel, const size_t *size,
                            const struct gpud_arg *args, size_t n_args);
/* Frees it, as gpud_close() does too. Runs that were sent go on. Takes NULL. */
void gpud_forget(struct gpud_kernel *kernel);

/* Any job, as a job file has it, and also on the caller's arrays. A job goes:
 * made -> started -> sent -> done -> freed. */

enum {
	GPUD_ARRAY_SWAPPED = 1, /* its bytes are in the other order */
	GPUD_ARRAY_CUDA = 2     /* it lies on a CUDA device */
};

struct gpud_array {
	void *data;
	enum gpud_dtype dtype;
	unsigned flags;
	size_t rank;
	const int64_t *shape;
	const int64_t *strides; /* in bytes; NULL if it is row-major */
	void *stream;           /* the CUstream whose work comes first; NULL for the default one */
	/* If it lies in a region that you have attached, the daemon can use it in place. */
	const char *region;
	uint64_t byte_offset;
};

/* More arguments, for jobs alone. */
struct gpud_arg gpud_array(const struct gpud_array *array);
struct gpud_arg gpud_code(struct gpud_code *code);

/* Reads the files of a kernel, given as JSON. Returns NULL and a failure, or the code. */
struct gpud_code *gpud_code_create(const char *kernel, struct gpud_reply **failure);
/* The kernel as the socket takes it, for free(). */
char *gpud_code_json(const struct gpud_code *code);
/* Jobs that use it go on. Takes NULL. */
void gpud_code_free(struct gpud_code *code);

/* These never return NULL: a job that is broken fails when it is run. {"$arg": 0} in the text
 * stands for args[0]. An array's data must last until the job is done. */
struct gpud_job *gpud_job_create(const char *json, const struct gpud_arg *args, size_t n_args);
/* The path "-" is standard input. */
struct gpud_job *gpud_job_read(const char *path);

/* A job that writes an image's mip levels into a folder, as `gpuctl mipmap` does. */
struct gpud_mipmap {
	const char *image;
	const char *folder;
	int is_raw; /* its values are not sRGB */
	/* If this is set, it says which files no level may replace, given their paths without
	 * links. */
	int (*is_spared)(void *context, const char *path);
	void *context;
};

struct gpud_job *gpud_job_mipmap(const struct gpud_mipmap *mipmap);

/* Until it is started, a job can be changed. */

/* Fills in the first combination of its params, as changed by these settings, "NAME=VALUE". */
void gpud_job_set_params(struct gpud_job *job, const char *const *settings, size_t n_settings);
/* Replaces one of its keys, such as `device`. */
void gpud_job_set(struct gpud_job *job, const char *key, const char *json);
/* Readies it for tuning: it loses its outputs and its params, and is guarded. The reply's result
 * lists the combinations of those params, as changed by the settings. */
struct gpud_reply *gpud_job_sweep(struct gpud_job *job, const char *const *settings,
                                  size_t n_settings);
/* A copy of such a job, with one of those combinations filled in. */
struct gpud_job *gpud_job_vary(const struct gpud_job *job, const char *combination);
/* A reply whose result is the job, with paths that are relative to the current folder. */
struct gpud_reply *gpud_job_describe(struct gpud_job *job);

enum {
	GPUD_JOB_CHECK = 1,            /* sending fails if the job's arguments are wrong */
	GPUD_JOB_COPY_SMALL_FILES = 2, /* its input files up to 1 MiB may change once it is sent */
	GPUD_JOB_TRIAL = 4             /* if it does not parse, it was to write only what it says */
};

struct gpud_job_options {
	unsigned flags;
	/* If this is set, a buffer with `"output": true` comes as an array and not in the reply. It
	 * returns memory for the array, or NULL. Any thread that waits for a job may call it. */
	void *(*allocate)(void *context, const char *buffer, const struct gpud_array *layout);
	void *context;
};

/* Gives the job its place in the order, and never waits. The options may be NULL. */
void gpud_job_start(struct gpud *gpud, struct gpud_job *job,
                    const struct gpud_job_options *options);
/* These do the work, for this job and for those that it has to wait for. They return 0 if the time
 * runs out or a signal interrupts them. Once a job is sent, its inputs may change. Once it is done,
 * its outputs are written. */
int gpud_job_send(struct gpud_job *job, int timeout_ms);
int gpud_job_wait(struct gpud_job *job, int timeout_ms);
/* Of a started job. One with data files takes long enough to be worth a thread. */
size_t gpud_job_count_files(const struct gpud_job *job);
/* The id of its request, or 0 if it has not been sent, or has failed before that. */
uint64_t gpud_job_request(const struct gpud_job *job);
/* The job's own, and NULL until it is done. It never waits. */
struct gpud_reply *gpud_job_reply(const struct gpud_job *job);
/* Says that you know of its failure, so that later jobs may read what it was to write. */
void gpud_job_acknowledge(struct gpud_job *job);
void gpud_job_cancel(struct gpud_job *job);
/* Acknowledges it. One that is not done is cancelled, and writes no more. Takes NULL. */
void gpud_job_free(struct gpud_job *job);

/* A kept buffer of CUDA's, mapped into this process. It lasts until gpud_unmap(). */
struct gpud_mapping {
	void *data;
	int device;
};

/* Returns NULL and a failure, or the mapping. */
struct gpud_mapping *gpud_map(struct gpud *gpud, const char *name, struct gpud_reply **failure);
/* Waits for this process's work on that device. Returns NULL, or the failure. */
struct gpud_reply *gpud_synchronize(const struct gpud_mapping *mapping);
void gpud_unmap(struct gpud_mapping *mapping);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
