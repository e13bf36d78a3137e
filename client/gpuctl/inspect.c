#include <stdlib.h>

#include "base/arena.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/inspect_shader.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"

static void show_kernel(const cJSON *kernel)
{
	const cJSON *block = json_get(kernel, "block");

	show(stdout, "%s\n  %.0f bytes of shared memory", json_text(kernel, "signature"),
	     json_get_number(kernel, "shared_bytes"));
	for (int axis = 0; axis < cJSON_GetArraySize(block); axis++)
		printf("%s%.0f", axis ? " x " : ", a block of ",
		       cJSON_GetNumberValue(cJSON_GetArrayItem(block, axis)));
	if (json_get(kernel, "registers"))
		printf(", %.0f registers", json_get_number(kernel, "registers"));
	if (json_get(kernel, "stack_bytes"))
		printf(", %.0f bytes of stack; spills store %.0f bytes and load %.0f",
		       json_get_number(kernel, "stack_bytes"),
		       json_get_number(kernel, "spill_store_bytes"),
		       json_get_number(kernel, "spill_load_bytes"));
	puts("");
	show_shader(kernel);
}

/* The summary comes last, where a terminal leaves it in view. */
static void show_inspection(const cJSON *result)
{
	const cJSON *kernel;

	show_block(stdout, json_get_string(result, "ptx"));
	show_block(stderr, json_get_string(result, "log"));
	cJSON_ArrayForEach (kernel, json_get(result, "kernels"))
		show_kernel(kernel);
	if (!cJSON_GetArraySize(json_get(result, "kernels")))
		puts("no kernels; to see a template, name it with its arguments, as in 'k<float>'");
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

int command_inspect(const struct options *options)
{
	struct arena arena = {0};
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
	kernel = cJSON_CreateRaw(text);
	free(text);

	int status = session_ask(options, "inspect", kernel, show_inspection);
	cJSON_Delete(kernel);
	return status;
}
