/* HLSL. shaderc compiles it, but leaves three things that would make `args` hard to write:
 *   It drops the resources that the code does not use, so the arguments would shift with each edit.
 *   It gives t0, u0 and all that has no register the same binding.
 *   It takes an entry point that does not exist for an empty one.
 * So the source is compiled a second time, for an entry point that does nothing, to learn what it
 * declares and in which order. */
#include <regex.h>
#include <stdlib.h>

#include "daemon/compiler/source.h"
#include "daemon/compiler/vulkan/shader.h"

#define SPACE "[[:space:]]*"
#define NAME "([[:alnum:]_]+)"
/* Those of one declaration, as in `a : register(t0), b`. */
#define NAMES "(" NAME "(" SPACE "(:[^(,;]*\\([^)]*\\))?" SPACE "," SPACE NAME ")*)"

/* A call of printf keeps the optimizer from removing anything. */
#define IDLE_ENTRY "gpud_declarations"
#define IDLE_CODE "\n#undef printf\n[numthreads(1, 1, 1)] void " IDLE_ENTRY "() { printf(\"\"); }\n"

/* The first group of each match, as in "a, b". */
static const char *find_all(struct arena *arena, const char *text, const char *pattern)
{
	struct bytes found = {0};
	regmatch_t match[2];
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE))
		abort();
	for (; !regexec(&regex, text, ARRAY_LENGTH(match), match, 0); text += match->rm_eo)
		bytes_printf(&found, "%s%.*s", found.size ? ", " : "",
		             match[1].rm_eo - match[1].rm_so, text + match[1].rm_so);
	regfree(&regex);
	text = arena_string(arena, bytes_string(&found));
	bytes_free(&found);
	return text;
}

/* Replaces the first group of each match with its second, between `before` and `after`. */
static const char *replace_all(struct arena *arena, const char *text, const char *pattern,
                               const char *before, const char *after)
{
	struct bytes edited = {0};
	regmatch_t match[3];
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED))
		abort();
	for (; !regexec(&regex, text, ARRAY_LENGTH(match), match, 0); text += match[1].rm_eo)
		bytes_printf(&edited, "%.*s%s%.*s%s", match[1].rm_so, text, before,
		             match[2].rm_eo - match[2].rm_so, text + match[2].rm_so, after);
	regfree(&regex);
	text = arena_format(arena, "%s%s", bytes_string(&edited), text);
	bytes_free(&edited);
	return text;
}

/* shaderc would make a global uniform of `[[vk::push_constant]] T name;`, and would ignore
 * `[[vk::image_format("rgba8")]]`. */
static const char *translate_dxc(struct arena *arena, const char *code)
{
	code = replace_all(arena, code,
	                   "vk::push_constant]]" SPACE "(" NAME ")[[:space:]]+" NAME SPACE ";",
	                   "ConstantBuffer<", ">");
	return replace_all(arena, code, "(vk::image_format\\(" SPACE "\"" NAME "\"" SPACE "\\))",
	                   "spv::format_", "");
}

static void edit_source(struct compilation *compilation)
{
	struct kernel_spec *kernel = &compilation->request.kernel;
	const char *code = translate_dxc(&compilation->arena, kernel->code.data);

	kernel->code = (struct span){code, strlen(code)};
	for (size_t i = 0; i < kernel->n_headers; i++)
		kernel->headers[i].text =
		        translate_dxc(&compilation->arena, kernel->headers[i].text);
}

/* A source with one compute shader needs no `entry`. */
static const char *choose_entry(struct compilation *compilation, const char *text)
{
	const char *entry = compilation->request.entries[0];
	const char *names =
	        find_all(&compilation->arena, text, "\\<numthreads\\>[^{;]*\\<void\\>" SPACE NAME);

	if (words_include(names, entry))
		return entry;
	if (!strcmp(entry, "main") && *names && !strchr(names, ','))
		return names;
	error_format(&compilation->err, ERR_COMPILE, "there is no compute shader \"%s\"; %s%s",
	             entry,
	             *names ? "set `entry` to one of: " : "no function has [numthreads(x, y, z)]",
	             names);
	return NULL;
}

/* shaderc would crash on it. */
static bool refuse_specialized_block(struct compilation *compilation, const char *text)
{
	struct arena *arena = &compilation->arena;
	const char *constants = find_all(arena, text, "\\<constant_id\\>[^=;]*\\<" NAME SPACE "=");
	const char *sides = find_all(arena, text, "\\<numthreads\\>([^]]*)");

	for (struct span word = word_find(sides); word.size; word = word_find(word_end(word)))
		if (words_include(constants, arena_copy(arena, word.data, word.size)))
			return error_set(&compilation->err, ERR_COMPILE,
			                 "[numthreads] cannot take the specialization constant "
			                 "%.*s; use `defines`",
			                 (int)MIN(word.size, 64), (const char *)word.data);
	return true;
}

static bool find_declarations(struct compilation *compilation, struct spirv_module *module)
{
	struct kernel_spec *kernel = &compilation->request.kernel;
	const char *code = arena_format(&compilation->arena, "%s\n" IDLE_CODE,
	                                (const char *)kernel->code.data);
	struct bytes log = compilation->log;
	struct span binary;

	/* Its warnings would repeat the first ones. */
	compilation->log = (struct bytes){0};
	bool ok = shader_translate(compilation, code, IDLE_ENTRY, &binary) &&
	          shader_read(compilation, binary, module);
	bytes_free(&compilation->log);
	compilation->log = log;
	return ok;
}

struct resource {
	const char *name;
	uint32_t *set;
	uint32_t *binding;
};

static struct resource *list_resources(const struct spirv_module *module, size_t *count)
{
	struct bytes list = {0};

	SPIRV_FOREACH (module->preamble, words) {
		if (spirv_op(words) != SpvOpVariable)
			continue;

		struct resource resource = {
		        module_variable_name(module, words[2]),
		        (uint32_t *)module_decoration(module, words[2], WHOLE,
		                                      SpvDecorationDescriptorSet),
		        (uint32_t *)module_decoration(module, words[2], WHOLE,
		                                      SpvDecorationBinding),
		};
		if (resource.set && resource.binding)
			bytes_append(&list, &resource, sizeof(resource));
	}
	*count = list.size / sizeof(struct resource);

	struct resource *resources = arena_copy(module->arena, list.data, list.size);
	bytes_free(&list);
	return resources;
}

static bool bindings_collide(const struct resource *resources, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			if (*resources[i].set == *resources[j].set &&
			    *resources[i].binding == *resources[j].binding)
				return true;
	return false;
}

/* Unless each resource has a binding of its own, they are numbered as they were declared. */
static bool separate_bindings(const struct shader *shader, struct error *err)
{
	size_t n_declared;
	size_t n_used;
	struct resource *declared = list_resources(shader->declarations, &n_declared);
	struct resource *used = list_resources(&shader->module, &n_used);

	if (!bindings_collide(declared, n_declared))
		return true;
	for (size_t i = 0; i < n_declared; i++) {
		*declared[i].set = 0;
		*declared[i].binding = i;
	}
	for (size_t i = 0; i < n_used; i++) {
		size_t n_matches = 0;

		for (size_t j = 0; j < n_declared; j++)
			if (!strcmp(used[i].name, declared[j].name) && !n_matches++)
				*used[i].binding = j;
		if (n_matches != 1)
			return error_set(
			        err, ERR_COMPILE,
			        "%zu resources are called \"%.64s\"; give each its own name",
			        n_matches, used[i].name);
		*used[i].set = 0;
	}
	return true;
}

bool compile_hlsl(struct compilation *compilation)
{
	struct spirv_module declarations;
	struct shader shader = {.declarations = &declarations};
	struct span binary;

	if (!source_prepare(compilation))
		return false;
	edit_source(compilation);

	const char *text = shader_preprocess(compilation);
	shader.entry = text ? choose_entry(compilation, text) : NULL;
	if (!shader.entry || !refuse_specialized_block(compilation, text))
		return false;
	shader.byte_buffers =
	        find_all(&compilation->arena, text, "ByteAddressBuffer[[:space:]]+" NAMES);
	bytes_clear(&compilation->log);
	return shader_translate(compilation, compilation->request.kernel.code.data, shader.entry,
	                        &binary) &&
	       shader_read(compilation, binary, &shader.module) &&
	       find_declarations(compilation, &declarations) &&
	       separate_bindings(&shader, &compilation->err) && shader_finish(compilation, &shader);
}
