/* The keys of a job, as far as they say what it reads and writes. */
#pragma once

#include <cJSON.h>
#include <stdbool.h>

enum {
	KEY_KERNELS,
	KEY_BUFFERS,
	KEY_STEPS,
	KEY_DEVICE,
	KEY_API,
	KEY_TIMEOUT,
	KEY_LABEL,
	KEY_GUARD,
	KEY_ISOLATE,
	KEY_HEAP_BYTES,
	KEY_STACK_BYTES,
	KEY_PARAMS,
	KEY_SCHEMA,
	N_JOB_KEYS
};

/* Those from KEY_DATA on each give the contents. */
enum {
	KEY_DTYPE,
	KEY_SHAPE,
	KEY_LIKE,
	KEY_OUTPUT,
	KEY_KEEP,
	KEY_READONLY,
	KEY_IN_PLACE,
	KEY_BYTE_OFFSET,
	KEY_STAMP,
	KEY_FILE,
	KEY_CHANNELS,
	KEY_DATA,
	KEY_BASE64,
	KEY_FILL,
	KEY_RANDOM,
	KEY_REGION,
	KEY_FROM,
	N_BUFFER_KEYS,
	/* These two never reach the daemon. */
	KEY_KEY = N_BUFFER_KEYS,
	KEY_RAW,
	N_FILE_BUFFER_KEYS
};

enum {
	KEY_TO_BASE64,
	KEY_TO_REGION,
	KEY_TO_KEPT,
	KEY_TO_BYTE_OFFSET,
	KEY_TO_GROW,
	KEY_TO_EAGER,
	N_OUTPUT_KEYS
};

extern const char *const job_keys[N_JOB_KEYS];
extern const char *const buffer_keys[N_FILE_BUFFER_KEYS];
extern const char *const output_keys[N_OUTPUT_KEYS];

/* Whether a job file says plainly what it writes, whatever else is wrong with it. Behind a misspelt
 * key there may be any output. */
bool job_has_plain_outputs(const cJSON *json);
