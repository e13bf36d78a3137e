#include <stdlib.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/inspect_shader.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"

static void show_sizes(const char *lead, const cJSON *sizes)
{
	for (int axis = 0; axis < cJSON_GetArraySize(sizes); axis++)
		printf("%s%.0f", axis ? " x " : lead,
		       cJSON_GetNumberValue(cJSON_GetArrayItem(sizes, axis)));
}

static void show_structs(const cJSON *parameters)
{
	const cJSON *parameter;
	int position = 0;

	cJSON_ArrayForEach (parameter, parameters) {
		const char *name = json_text(parameter, "name");

		position++;
		if (!json_get(parameter, "struct_size"))
			continue;
		if (*name)
			show(stdout, "  %s", name);
		else
			printf("  parameter %d", position);
		printf(": a struct of %.0f bytes\n", json_get_number(parameter, "struct_size"));
		show_members(parameter, 4);
	}
}

static void show_occupancy(const cJSON *list)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, list)
		show(stdout, "  %s %4.0f threads: %3.0f%%, %2.0f blocks, limited by %s\n",
		     item == list->child ? "occupancy with" : "              ",
		     json_get_number(item, "threads"), json_get_number(item, "percent"),
		     json_get_number(item, "blocks"), json_text(item, "limit"));
}

static void show_kernel(const cJSON *kernel)
{
	show(stdout, "%s\n  %.0f bytes of shared memory", json_text(kernel, "signature"),
	     json_get_number(kernel, "shared_bytes"));
	if (json_get(kernel, "registers"))
		printf(", %.0f registers", json_get_number(kernel, "registers"));
	if (json_get(kernel, "stack_bytes"))
		printf(", %.0f bytes of stack; spills store %.0f bytes and load %.0f",
		       json_get_number(kernel, "stack_bytes"),
		       json_get_number(kernel, "spill_store_bytes"),
		       json_get_number(kernel, "spill_load_bytes"));
	show_sizes(", a block of ", json_get(kernel, "block"));
	if (json_get(kernel, "max_threads"))
		printf("\n  a block has at most %.0f threads",
		       json_get_number(kernel, "max_threads"));
	show_sizes("\n  a cluster of ", json_get(kernel, "cluster"));
	puts("");
	show_shader(kernel);
	show_structs(json_get(kernel, "parameters"));
	show_occupancy(json_get(kernel, "occupancy"));
}

static void show_variables(const cJSON *variables)
{
	const cJSON *variable;

	cJSON_ArrayForEach (variable, variables) {
		const char *type = json_text(variable, "type");

		show(stdout, "variable %s: %s%s%.0f bytes\n", json_text(variable, "name"), type,
		     *type ? ", " : "", json_get_number(variable, "size"));
		show_members(variable, 2);
	}
}

static void show_inspection(const cJSON *result)
{
	const cJSON *kernel;

	show_block(stderr, json_get_string(result, "log"));
	cJSON_ArrayForEach (kernel, json_get(result, "kernels"))
		show_kernel(kernel);
	if (!cJSON_GetArraySize(json_get(result, "kernels")))
		puts("no kernels; to see a template, name it with its arguments, as in 'k<float>'");
	show_variables(json_get(result, "variables"));
	show_block(stdout, json_get_string(result, "ptx"));
	show_block(stdout, json_get_string(result, "sass"));
}

/* nvcc's -arch is gpuctl's --arch. The daemon checks the rest. */
static void add_flags(cJSON *kernel, const struct bytes *flags)
{
	char *const *words = (char *const *)flags->data;
	size_t count = flags->size / sizeof(*words);
	cJSON *list = cJSON_AddArrayToObject(kernel, "options");

	for (size_t i = 0; i < count; i++)
		if (!strncmp(words[i], "-arch=", strlen("-arch=")))
			json_set(kernel, "arch", cJSON_CreateString(words[i] + strlen("-arch=")));
		else if (!strcmp(words[i], "-arch") && i + 1 < count)
			json_set(kernel, "arch", cJSON_CreateString(words[++i]));
		else
			cJSON_AddItemToArray(list, cJSON_CreateString(words[i]));
}

static cJSON *describe_kernel(const struct options *options, struct arena *arena)
{
	cJSON *kernel = cJSON_CreateObject();
	size_t count;

	cJSON_AddStringToObject(kernel, "file", options->operands[0]);
	if (options->n_operands > 1)
		cJSON_AddStringToObject(kernel, "entry", options->operands[1]);
	if (options->values[OPTION_ARCH])
		cJSON_AddStringToObject(kernel, "arch", options->values[OPTION_ARCH]);
	if (options->values[OPTION_DEVICE])
		cJSON_AddStringToObject(kernel, "device", options->values[OPTION_DEVICE]);
	if (options->values[OPTION_SASS])
		cJSON_AddTrueToObject(kernel, "sass");
	if (options->values[OPTION_OUTPUT])
		cJSON_AddTrueToObject(kernel, "cubin");
	add_flags(kernel, &options->compiler_flags);

	char *const *values = options_all(options, OPTION_INCLUDE, &count);
	if (count)
		cJSON_AddItemToObject(
		        kernel, "include_dirs",
		        cJSON_CreateStringArray((const char *const *)values, (int)count));
	values = options_all(options, OPTION_DEFINE, &count);
	cJSON *defines = cJSON_AddObjectToObject(kernel, "defines");
	for (size_t i = 0; i < count; i++) {
		char *value = arena_string(arena, values[i]);
		const char *name = strsep(&value, "=");

		json_set(defines, name, cJSON_CreateString(value ? value : "1"));
	}
	return kernel;
}

static bool write_cubin(const char *path, const char *base64, struct error *err)
{
	struct arena arena = {0};
	struct span cubin = {"", 0};
	FILE *file = fopen(path, "we");

	base64_decode(base64, &arena, &cubin);
	bool ok = file && fwrite(cubin.data, 1, cubin.size, file) == cubin.size;
	if (file && fclose(file))
		ok = false;
	if (!ok)
		error_format(err, ERR_INVALID, "cannot write %s: %m", path);
	arena_free(&arena);
	return ok;
}

/* Does what --ptx and -o ask for, and leaves in the result what is to be shown. */
static bool take_code(const struct options *options, cJSON *result, struct error *err)
{
	const char *path = options->values[OPTION_OUTPUT];

	if (options->values[OPTION_PTX] && !json_get(result, "ptx"))
		return error_set(err, ERR_INVALID, "%s has no PTX%s", options->operands[0],
		                 strcmp(json_text(result, "language"), "fatbin") != 0
		                         ? ""
		                         : " that would be used, since one of its cubins suits");
	if (path && !write_cubin(path, json_text(result, "cubin"), err))
		return false;
	cJSON_DeleteItemFromObjectCaseSensitive(result, "cubin");
	if (!options->values[OPTION_PTX] && !options->values[OPTION_JSON])
		cJSON_DeleteItemFromObjectCaseSensitive(result, "ptx");
	return true;
}

static int ask(const struct options *options, const char *kernel)
{
	struct gpud *gpud = session_open(options);
	struct gpud_reply *reply = gpud_call(gpud, "inspect", kernel);
	cJSON *json = session_parse(reply, "");
	cJSON *result = json_get(json, "result");
	struct error err;

	gpud_close(gpud);
	int status = !result || take_code(options, result, &err)
	                     ? show_reply(options, NULL, json, show_inspection)
	                     : show_own_error(options, NULL, &err);
	cJSON_Delete(json);
	gpud_reply_free(reply);
	return status;
}

/* `gpuctl inspect k.cu -o k.cu` would lose the source. */
static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return one && !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

int command_inspect(const struct options *options)
{
	struct arena arena = {0};
	struct error err;

	if (is_same_file(options->values[OPTION_OUTPUT], options->operands[0])) {
		error_format(&err, ERR_INVALID, "-o names the file that is inspected");
		return show_own_error(options, NULL, &err);
	}

	cJSON *kernel = describe_kernel(options, &arena);
	char *text = session_print(kernel);
	struct gpud_reply *failure;
	struct gpud_code *code = gpud_code_create(text, &failure);

	free(text);
	cJSON_Delete(kernel);
	arena_free(&arena);
	if (!code)
		return session_show_failure(options, NULL, failure);
	text = gpud_code_json(code);
	gpud_code_free(code);

	int status = ask(options, text);
	free(text);
	return status;
}
