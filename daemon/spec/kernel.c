#include <fnmatch.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/base64.h"
#include "daemon/spec/parser.h"

static bool is_binary(enum language language)
{
	return language == LANGUAGE_SPIRV || language == LANGUAGE_CUBIN ||
	       language == LANGUAGE_FATBIN;
}

static bool is_source(enum language language)
{
	return language == LANGUAGE_CUDA || language == LANGUAGE_GLSL || language == LANGUAGE_HLSL;
}

/* GLSL and PTX must state their versions, and the binaries start with magic numbers. */
static enum language guess_language(struct span code)
{
	const char *text = code.data;
	bool may_be_ptx = true;

	if (code.size >= 4 && !memcmp(text, "\x03\x02\x23\x07", 4))
		return LANGUAGE_SPIRV;
	if (code.size >= 4 && !memcmp(text, "\177ELF", 4))
		return LANGUAGE_CUBIN;
	if (code.size >= 4 && !memcmp(text, "\x50\xed\x55\xba", 4))
		return LANGUAGE_FATBIN;
	for (const char *line = text; line; line = strpbrk(line, "\r\n")) {
		line += strspn(line, " \t\r\n");
		if (!strncmp(line, "#version", strlen("#version")))
			return LANGUAGE_GLSL;
		if (!strncmp(line, "[numthreads", strlen("[numthreads")))
			return LANGUAGE_HLSL;
		if (!may_be_ptx || strncmp(line, ".version ", strlen(".version ")) != 0)
			continue;
		if (strstr(line, ".target"))
			return LANGUAGE_PTX;
		may_be_ptx =
		        false; /* searching again for each such line would take quadratic time */
	}
	return LANGUAGE_CUDA;
}

static bool parse_text(const struct reader *in, const cJSON *json, bool is_base64,
                       struct span *code)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	const size_t mark_size = sizeof(byte_order_mark) - 1;

	if (!cJSON_IsString(json))
		return reader_fail(in, json, "expected a string");
	if (!is_base64) {
		code->size = strlen(json->valuestring);
		code->data = arena_copy(in->arena, json->valuestring, code->size);
	} else if (!base64_decode(json->valuestring, in->arena, code)) {
		return reader_fail(in, json, "this is not valid base64");
	}
	if (!strncmp(code->data, byte_order_mark, mark_size))
		*code = (struct span){(const char *)code->data + mark_size, code->size - mark_size};
	return true;
}

static bool parse_define(const struct reader *in, const cJSON *json, struct define *define)
{
	struct bytes text = {0};

	define->name = arena_string(in->arena, json->string);
	if (cJSON_IsString(json))
		bytes_append_string(&text, json->valuestring);
	else if (cJSON_IsBool(json))
		bytes_append_string(&text, cJSON_IsTrue(json) ? "1" : "0");
	else if (cJSON_IsNumber(json))
		json_print(&text, json);
	else
		return reader_fail(in, json, "expected a number, a string, true or false");
	define->value = arena_string(in->arena, bytes_string(&text));
	bytes_free(&text);
	return !strpbrk(define->value, "\r\n") ||
	       reader_fail(in, json, "a define is a single line");
}

static bool parse_defines(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	struct key_index names;
	const cJSON *member;

	if (!json)
		return true;
	if (!read_names(in, json, "define", &names))
		return false;
	if (names.count && !is_source(kernel->language))
		return reader_fail(in, json, "%s is already compiled, so defines cannot change it",
		                   language_names[kernel->language]);
	kernel->defines = ARENA_NEW(in->arena, struct define, names.count);
	cJSON_ArrayForEach (member, json)
		if (!parse_define(in, member, &kernel->defines[kernel->n_defines++]))
			return false;
	return true;
}

static bool parse_entry(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	kernel->entry = language_api(kernel->language) == API_CUDA ? kernel->name : "main";
	kernel->lacks_entry = !json && language_api(kernel->language) == API_CUDA;
	if (!read_string(in, json, &kernel->entry))
		return false;
	if (json && (!*kernel->entry || strpbrk(kernel->entry, "\r\n;{}#\"\\")))
		return reader_fail(in, json,
		                   "expected a name, such as add, ns::add or gemm<128, 8>");
	return true;
}

static bool parse_filename(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	static const char *const defaults[LANGUAGE_COUNT] = {
	        [LANGUAGE_CUDA] = "source.cu",     [LANGUAGE_PTX] = "source.ptx",
	        [LANGUAGE_CUBIN] = "source.cubin", [LANGUAGE_FATBIN] = "source.fatbin",
	        [LANGUAGE_GLSL] = "source.comp",   [LANGUAGE_SPIRV] = "source.spv",
	        [LANGUAGE_HLSL] = "source.hlsl",
	};

	kernel->filename = defaults[kernel->language];
	if (!read_string(in, json, &kernel->filename))
		return false;
	if (json && (!*kernel->filename || strpbrk(kernel->filename, "\r\n\"\\")))
		return reader_fail(in, json,
		                   "expected a name without quotes, backslashes or line breaks");
	return true;
}

static bool stays_inside(const char *path)
{
	for (const char *part = path;; part++) {
		size_t length = strcspn(part, "/");

		if (!length || (length <= 2 && strspn(part, ".") >= length))
			return false;
		part += length;
		if (!*part)
			return !strpbrk(path, "\r\n\"\\");
	}
}

static int by_header_name(const void *a, const void *b)
{
	return strcmp(((const struct header *)a)->name, ((const struct header *)b)->name);
}

static bool parse_headers(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	const cJSON *member;

	if (!json)
		return true;
	if (!cJSON_IsObject(json))
		return reader_fail(in, json, "expected an object of names and their texts");
	kernel->headers = ARENA_NEW(in->arena, struct header, cJSON_GetArraySize(json));
	cJSON_ArrayForEach (member, json) {
		struct span text;

		if (!stays_inside(member->string))
			return reader_fail(in, member,
			                   "a header's name is a relative path without . or ..");
		if (!parse_text(in, member, false, &text))
			return false;
		kernel->headers[kernel->n_headers++] =
		        (struct header){arena_string(in->arena, member->string), text.data};
	}
	qsort(kernel->headers, kernel->n_headers, sizeof(struct header), by_header_name);
	for (size_t i = 1; i < kernel->n_headers; i++)
		if (!by_header_name(&kernel->headers[i - 1], &kernel->headers[i]))
			return reader_fail(in, json, "the header \"%.64s\" is repeated",
			                   kernel->headers[i].name);
	return true;
}

static bool parse_constants(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	const cJSON *member;

	if (!json)
		return true;
	if (language_api(kernel->language) != API_VULKAN)
		return reader_fail(in, json,
		                   "only shaders have `constants`; for CUDA, use `defines`");
	if (!cJSON_IsObject(json))
		return reader_fail(in, json,
		                   "expected an object of names or ids, and their values");
	kernel->constants = ARENA_NEW(in->arena, struct constant, cJSON_GetArraySize(json));
	cJSON_ArrayForEach (member, json) {
		struct constant *constant = &kernel->constants[kernel->n_constants++];

		constant->name = arena_string(in->arena, member->string);
		if (!read_number(in, member, &constant->value))
			return false;
	}
	return true;
}

void kernel_take_digest(struct kernel_spec *kernel)
{
	XXH128_hash_t digest = XXH3_128bits(kernel->code.data, kernel->code.size);
	struct bytes parts = {0};

	bytes_append(&parts, &digest, sizeof(digest));
	for (size_t i = 0; i < kernel->n_headers; i++) {
		const struct header *header = &kernel->headers[i];

		digest = XXH3_128bits(header->text, strlen(header->text));
		bytes_append(&parts, &digest, sizeof(digest));
		bytes_append(&parts, header->name, strlen(header->name) + 1);
	}
	digest = XXH3_128bits(parts.data, parts.size);
	memcpy(kernel->digest, &digest, sizeof(kernel->digest));
	bytes_free(&parts);
}

/* Each of the three users of these keys takes a stretch of them. */
enum {
	NAME, /* `hold` */
	SOURCE,
	BASE64,
	FILE_,
	INCLUDE_DIRS,
	LANGUAGE,
	FILENAME,
	HEADERS,
	N_CODE_KEYS,
	ENTRY = N_CODE_KEYS,
	DEFINES,
	OPTIONS,
	CONSTANTS,
	CODE,
	N_KERNEL_KEYS,
	DEVICE = N_KERNEL_KEYS,
	ARCH,
	SASS,
	CUBIN,
	N_KEYS
};
static const char *const keys[N_KEYS] = {
        "name",     "source",  "base64", "file",    "include_dirs", "language",
        "filename", "headers", "entry",  "defines", "options",      "constants",
        "code",     "device",  "arch",   "sass",    "cubin",
};

static bool parse_code(const struct reader *in, const cJSON *json, const cJSON *const *fields,
                       struct kernel_spec *kernel)
{
	const cJSON *code;

	if (!refuse_client_key(in, fields[FILE_], "send `source` or `base64`") ||
	    !refuse_client_key(in, fields[INCLUDE_DIRS], "send `headers`") ||
	    !read_one_of(in, fields + SOURCE, 2, &code))
		return false;
	if (!code)
		return reader_fail(in, json,
		                   "a kernel needs its code: `source`, `base64` or `file`");
	if (!parse_text(in, code, code == fields[BASE64], &kernel->code))
		return false;
	if (!kernel->code.size)
		return reader_fail(in, code, "the kernel's code is empty");

	if (!fields[LANGUAGE])
		kernel->language = guess_language(kernel->code);
	if (!read_choice(in, fields[LANGUAGE], language_names, LANGUAGE_COUNT, &kernel->language))
		return false;
	if (is_binary(kernel->language) && code == fields[SOURCE])
		return reader_fail(in, code, "%s is binary, so send it as `base64`",
		                   language_names[kernel->language]);
	/* NVRTC counts a NUL at the end of its PTX. */
	if (!is_binary(kernel->language) &&
	    strlen(kernel->code.data) + (kernel->language == LANGUAGE_PTX) < kernel->code.size)
		return reader_fail(in, code,
		                   "the code holds NUL bytes; save it as UTF-8, not UTF-16");
	if (!parse_filename(in, fields[FILENAME], kernel) ||
	    !parse_headers(in, fields[HEADERS], kernel))
		return false;
	kernel_take_digest(kernel);
	return true;
}

static bool borrow_code(const struct parser *parser, const cJSON *const *fields,
                        struct kernel_spec *kernel)
{
	const struct reader *in = &parser->in;
	const char *key = kernel->name;
	const char *name;

	for (size_t i = SOURCE; i < N_CODE_KEYS; i++)
		if (fields[i])
			return reader_fail(in, fields[i], "give `%s` or `code`, not both", keys[i]);
	if (!read_data_name(in, fields[CODE], &name))
		return false;

	const struct kernel_spec *code =
	        parser->rules->find_code ? parser->rules->find_code(parser->rules, name) : NULL;
	if (!code)
		return reader_fail(in, fields[CODE], "no code is held as \"%s\" on this connection",
		                   name);
	*kernel = *code;
	kernel->name = key;
	return true;
}

static bool parse_settings(const struct reader *in, const cJSON *const *fields,
                           struct kernel_spec *kernel)
{
	return parse_entry(in, fields[ENTRY], kernel) &&
	       parse_defines(in, fields[DEFINES], kernel) &&
	       parse_options(in, fields[OPTIONS], kernel) &&
	       parse_constants(in, fields[CONSTANTS], kernel);
}

bool parse_kernel(const struct parser *parser, const cJSON *json, struct kernel_spec *kernel)
{
	const struct reader *in = &parser->in;
	const cJSON *fields[N_KERNEL_KEYS];

	return read_fields(in, json, keys + SOURCE, N_KERNEL_KEYS - SOURCE, fields + SOURCE) &&
	       (fields[CODE] ? borrow_code(parser, fields, kernel)
	                     : parse_code(in, json, fields, kernel)) &&
	       parse_settings(in, fields, kernel);
}

bool code_parse(const cJSON *json, struct arena *arena, struct kernel_spec *code, struct error *err)
{
	struct reader in = {json, arena, err};
	const cJSON *fields[N_CODE_KEYS];

	*code = (struct kernel_spec){0};
	return read_fields(&in, json, keys, N_CODE_KEYS, fields) &&
	       parse_code(&in, json, fields, code);
}

bool inspection_parse(const cJSON *json, struct arena *arena, struct inspection *inspection,
                      struct error *err)
{
	struct reader in = {json, arena, err};
	const cJSON *fields[N_KEYS];
	const char *arch = NULL;

	*inspection = (struct inspection){.kernel.name = ""};
	if (!read_fields(&in, json, keys + SOURCE, N_KEYS - SOURCE, fields + SOURCE))
		return false;
	if (fields[CODE])
		return reader_fail(&in, fields[CODE], "`inspect` takes the code itself");
	if (!parse_code(&in, json, fields, &inspection->kernel) ||
	    !parse_settings(&in, fields, &inspection->kernel) ||
	    !read_string(&in, fields[DEVICE], &inspection->device) ||
	    !read_string(&in, fields[ARCH], &arch) ||
	    !read_bool(&in, fields[SASS], &inspection->wants_sass) ||
	    !read_bool(&in, fields[CUBIN], &inspection->wants_cubin))
		return false;
	if (language_api(inspection->kernel.language) != API_CUDA &&
	    (inspection->wants_sass || inspection->wants_cubin))
		return reader_fail(&in, json, "only CUDA code has SASS and a cubin");
	if (!arch)
		return true;
	if (language_api(inspection->kernel.language) != API_CUDA ||
	    fnmatch("sm_[1-9][0-9]?([0-9])?(a)", arch, FNM_EXTMATCH | FNM_CASEFOLD))
		return reader_fail(&in, fields[ARCH], "`arch` is for CUDA, and looks like sm_90");
	inspection->target = strtoul(arch + strlen("sm_"), NULL, 10);
	return true;
}
