/* A kernel's `file` becomes its code. */
#include <strings.h>

#include "base/base64.h"
#include "base/file.h"
#include "client/lib/jobfile/job_file.h"
#include "protocol/api.h"
#include "protocol/limits.h"

static const struct {
	const char *extension;
	enum language language;
} extensions[] = {
        {".cu", LANGUAGE_CUDA},     {".cuh", LANGUAGE_CUDA},      {".comp", LANGUAGE_GLSL},
        {".glsl", LANGUAGE_GLSL},   {".spv", LANGUAGE_SPIRV},     {".ptx", LANGUAGE_PTX},
        {".cubin", LANGUAGE_CUBIN}, {".fatbin", LANGUAGE_FATBIN}, {".hlsl", LANGUAGE_HLSL},
};

static void add_language(cJSON *kernel, const char *path)
{
	const char *extension = strrchr(path, '.');

	for (size_t i = 0; extension && i < ARRAY_LENGTH(extensions); i++)
		if (!strcasecmp(extension, extensions[i].extension) &&
		    !json_get(kernel, "language"))
			cJSON_AddStringToObject(kernel, "language",
			                        language_names[extensions[i].language]);
}

static void add_code(cJSON *kernel, const struct bytes *code)
{
	struct bytes encoded = {0};

	if (strlen(code->data) == code->size) {
		cJSON_AddStringToObject(kernel, "source", code->data);
		return;
	}
	base64_encode(&encoded, bytes_span(code));
	cJSON_AddStringToObject(kernel, "base64", encoded.data);
	bytes_free(&encoded);
}

void kernel_suggest_filename(cJSON *kernel)
{
	const char *path = json_get_string(kernel, "file");

	if (path && !json_get(kernel, "filename") && !strpbrk(path, "\r\n\"\\"))
		cJSON_AddStringToObject(kernel, "filename", path);
}

bool resolve_kernel(const struct job_file *file, const struct reader *in, cJSON *kernel)
{
	struct bytes code = {0};
	const char *path;
	cJSON *member;

	if (!job_file_member(in, kernel, "file", &member))
		return false;
	if (!member)
		return gather_headers(file, in, kernel, NULL);
	if (json_get(kernel, "source") || json_get(kernel, "base64"))
		return reader_fail(in, member, "give only one of `file`, `source` and `base64`");

	bool ok = job_file_path(file, in, member, &path) &&
	          (file_read(path, default_limits.request_bytes, &code, in->err) ||
	           reader_locate(in, member));
	if (ok) {
		add_code(kernel, &code);
		add_language(kernel, path);
		kernel_suggest_filename(kernel);
		cJSON_Delete(cJSON_DetachItemViaPointer(kernel, member));
	}
	bytes_free(&code);
	return ok && gather_headers(file, in, kernel, path);
}
