#include "daemon/compiler/cuda/dialect.h"

#include "daemon/compiler/source.h"

/* Any complaint about NVRTC's "JIT mode" sends the code on to nvcc. */
#define REFUSAL "error JIT mode cannot follow #"

static const char *pragma_operands(const char *directive, const char *keyword)
{
	return directive_operands(directive_operands(directive, "pragma") ?: "", keyword);
}

static const char *edit_for_nvrtc(void *context, const char *directive)
{
	const struct source_file *file = context;
	struct arena *arena = &file->compilation->arena;
	const char *next = directive_operands(directive, "include_next");
	struct header_name name;

	if (pragma_operands(directive, "pop_macro") ||
	    (next && (!header_name_read(arena, next, &name) || source_find_header(file, name))))
		return arena_format(arena, REFUSAL "%s", directive);
	return NULL;
}

void dialect_edit_for_nvrtc(struct compilation *compilation)
{
	source_edit(compilation, edit_for_nvrtc, NULL);
}

static const char *edit_for_nvcc(void *context, const char *directive)
{
	const struct source_file *file = context;
	const char *count = pragma_operands(directive, "unroll");

	if (count && count[strspn(count, "0123456789()")])
		return arena_format(&file->compilation->arena, " GPUD_UNROLL(%s)", count);
	return strncmp(directive, REFUSAL, strlen(REFUSAL)) != 0 ? NULL
	                                                         : directive + strlen(REFUSAL);
}

void dialect_edit_for_nvcc(struct compilation *compilation)
{
	source_edit(compilation, edit_for_nvcc, NULL);
}
