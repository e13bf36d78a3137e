#include "protocol/job_keys.h"

#include "protocol/reader.h"

const char *const job_keys[N_JOB_KEYS] = {
        "kernels", "buffers", "steps",      "device",      "api",    "timeout", "label",
        "guard",   "isolate", "heap_bytes", "stack_bytes", "params", "$schema"};
const char *const buffer_keys[N_FILE_BUFFER_KEYS] = {
        "dtype",       "shape",  "like", "output",   "keep", "readonly", "in_place",
        "byte_offset", "stamp",  "file", "channels", "data", "base64",   "fill",
        "random",      "region", "from", "key",      "raw"};
const char *const output_keys[N_OUTPUT_KEYS] = {"base64",      "region", "kept",
                                                "byte_offset", "grow",   "eager"};

static bool is_plain_output(const struct reader *in, const cJSON *output)
{
	const cJSON *fields[N_OUTPUT_KEYS];

	if (!output || cJSON_IsBool(output) || cJSON_IsString(output))
		return true;
	return read_fields(in, output, output_keys, N_OUTPUT_KEYS, fields) &&
	       (!fields[KEY_TO_REGION] || cJSON_IsString(fields[KEY_TO_REGION])) &&
	       (!fields[KEY_TO_KEPT] || cJSON_IsString(fields[KEY_TO_KEPT]));
}

bool job_has_plain_outputs(const cJSON *json)
{
	struct error ignored;
	struct reader in = {json, .err = &ignored};
	const cJSON *job[N_JOB_KEYS];
	const cJSON *fields[N_FILE_BUFFER_KEYS];
	const cJSON *buffer;

	if (!read_fields(&in, json, job_keys, N_JOB_KEYS, job))
		return false;
	cJSON_ArrayForEach (buffer, job[KEY_BUFFERS])
		if (!read_fields(&in, buffer, buffer_keys, N_FILE_BUFFER_KEYS, fields) ||
		    (fields[KEY_KEEP] && !cJSON_IsString(fields[KEY_KEEP])) ||
		    !is_plain_output(&in, fields[KEY_OUTPUT]))
			return false;
	return !job[KEY_BUFFERS] || cJSON_IsObject(job[KEY_BUFFERS]);
}
