#include "protocol/base64.h"
#include "protocol/job/parser.h"

static bool is_binary(enum language language)
{
	return language == LANGUAGE_SPIRV;
}

/* GLSL must state its version and SPIR-V starts with a magic number, so neither passes for CUDA. */
static enum language guess_language(struct span code)
{
	const char *text = code.data;

	if (code.size >= 4 && !memcmp(text, "\x03\x02\x23\x07", 4))
		return LANGUAGE_SPIRV;
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += strspn(line, " \t\r\n");
		if (!strncmp(line, "#version", strlen("#version")))
			return LANGUAGE_GLSL;
	}
	return LANGUAGE_CUDA;
}

static bool parse_code(const struct reader *in, const cJSON *json, bool is_base64,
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
	return code->size || reader_fail(in, json, "the kernel's code is empty");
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
	struct names names;
	const cJSON *member;

	if (!json)
		return true;
	if (!read_names(in, json, "define", &names))
		return false;
	if (names.count && is_binary(kernel->language))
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
	if (!read_string(in, json, &kernel->entry))
		return false;
	if (json && (!*kernel->entry || strpbrk(kernel->entry, "\r\n;{}#\"\\")))
		return reader_fail(in, json,
		                   "expected a name, such as add, ns::add or gemm<128, 8>");
	return true;
}

static bool parse_filename(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	kernel->filename = language_api(kernel->language) == API_CUDA ? "source.cu" : "source.comp";
	if (!read_string(in, json, &kernel->filename))
		return false;
	if (json && (!*kernel->filename || strpbrk(kernel->filename, "\r\n\"\\")))
		return reader_fail(in, json,
		                   "expected a name without quotes, backslashes or line breaks");
	return true;
}

bool parse_kernel(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	enum { SOURCE, BASE64, FILE_, LANGUAGE, FILENAME, ENTRY, DEFINES, N_KEYS };
	static const char *const keys[N_KEYS] = {"source",   "base64", "file",   "language",
	                                         "filename", "entry",  "defines"};
	const cJSON *fields[N_KEYS];
	const cJSON *code;

	if (!read_fields(in, json, keys, N_KEYS, fields) ||
	    !refuse_client_key(in, fields[FILE_], "send `source` or `base64`") ||
	    !read_one_of(in, fields, 2, &code))
		return false;
	if (!code)
		return reader_fail(in, json,
		                   "a kernel needs its code: `source`, `base64` or `file`");
	if (!parse_code(in, code, code == fields[BASE64], &kernel->code))
		return false;

	if (!fields[LANGUAGE])
		kernel->language = guess_language(kernel->code);
	if (!read_choice(in, fields[LANGUAGE], language_names, LANGUAGE_COUNT, &kernel->language))
		return false;
	if (is_binary(kernel->language) && code == fields[SOURCE])
		return reader_fail(in, code, "%s is binary, so send it as `base64`",
		                   language_names[kernel->language]);
	if (!is_binary(kernel->language) && strlen(kernel->code.data) != kernel->code.size)
		return reader_fail(in, code,
		                   "the code holds NUL bytes; save it as UTF-8, not UTF-16");
	return parse_filename(in, fields[FILENAME], kernel) &&
	       parse_entry(in, fields[ENTRY], kernel) && parse_defines(in, fields[DEFINES], kernel);
}
