#include "client/gpuctl/inspect_shader.h"

#include "client/gpuctl/show.h"

static void show_declaration(const cJSON *item)
{
	const char *name = json_text(item, "name");

	show(stdout, "%s%s%s", json_text(item, "type"), *name ? " " : "", name);
}

/* `format` takes the number. Nothing is shown if the item lacks it. */
#define SHOW_NUMBER(item, key, format) \
	(json_get(item, key) ? printf(format, json_get_number(item, key)) : 0)

void show_members(const cJSON *owner, int indent)
{
	const cJSON *member;

	cJSON_ArrayForEach (member, json_get(owner, "members")) {
		printf("%*s", indent, "");
		show_declaration(member);
		SHOW_NUMBER(member, "offset", " at byte %.0f");
		SHOW_NUMBER(member, "stride", ", stride %.0f");
		puts("");
		show_members(member, indent + 2);
	}
}

static void show_parameter(const cJSON *parameter, int index)
{
	printf("  args[%d]: ", index);
	show_declaration(parameter);
	if (json_get(parameter, "binding"))
		show(stdout, " (%s, set %.0f, binding %.0f)", json_text(parameter, "kind"),
		     json_get_number(parameter, "set"), json_get_number(parameter, "binding"));
	else
		printf(" (push constant)");
	SHOW_NUMBER(parameter, "count", ", a list of %.0f");
	SHOW_NUMBER(parameter, "size", ", %.0f bytes");
	SHOW_NUMBER(parameter, "stride", ", stride %.0f");
	if (json_get(parameter, "sampled"))
		printf(", sampled");
	if (cJSON_IsFalse(json_get(parameter, "used")))
		printf(", unused");
	puts("");
	if (json_get(parameter, "takes"))
		show(stdout, "    takes %s\n", json_text(parameter, "takes"));
	show_members(parameter, 4);
}

static void show_constant(const cJSON *constant)
{
	struct bytes value = {0};

	json_print(&value, json_get(constant, "default"));
	printf("  constant %.0f: ", json_get_number(constant, "id"));
	show_declaration(constant);
	show(stdout, " = %s\n", value.data);
	bytes_free(&value);
}

void show_shader(const cJSON *kernel)
{
	const cJSON *item;
	int index = 0;

	if (!json_get(kernel, "constants"))
		return;
	cJSON_ArrayForEach (item, json_get(kernel, "parameters"))
		show_parameter(item, index++);
	cJSON_ArrayForEach (item, json_get(kernel, "constants"))
		show_constant(item);
}
