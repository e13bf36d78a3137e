#include "daemon/compiler/source.h"

#include <stdlib.h>

void source_edit(struct compilation *compilation, directive_editor *edit, void *context)
{
	struct kernel_spec *kernel = &compilation->request.kernel;
	struct arena *arena = &compilation->arena;
	struct source_file file = {compilation, "", context};
	const char *code = directives_edit(arena, kernel->code.data, edit, &file);

	kernel->code = (struct span){code, strlen(code)};
	for (size_t i = 0; i < kernel->n_headers; i++) {
		struct header *header = &kernel->headers[i];

		file.name = header->name;
		header->text = directives_edit(arena, header->text, edit, &file);
	}
}

static int compare_with_header(const void *name, const void *header)
{
	return strcmp(name, ((const struct header *)header)->name);
}

/* The job's parser has sorted the headers. */
static const struct header *find_beside(struct compilation *compilation, const char *includer,
                                        const char *written)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	const char *name = header_name_beside(&compilation->arena, includer, written);

	if (!name || !kernel->n_headers)
		return NULL;
	return bsearch(name, kernel->headers, kernel->n_headers, sizeof(struct header),
	               compare_with_header);
}

const struct header *source_find_header(const struct source_file *file, struct header_name name)
{
	/* All headers lie in one folder of the search. */
	if (name.is_next && *file->name)
		return NULL;

	const struct header *header =
	        name.is_quoted ? find_beside(file->compilation, file->name, name.text) : NULL;

	return header ?: find_beside(file->compilation, "", name.text);
}

/* To nvcc, a backslash hides a line end even if spaces lie between them. Not so to NVRTC. */
static const char *close_splices(struct arena *arena, const char *code)
{
	struct bytes out = {0};
	const char *copied = code;

	for (const char *at = code; (at = strchr(at, '\\'));) {
		size_t spaces = strspn(++at, " \t");

		if (spaces && at[spaces] == '\n') {
			bytes_append(&out, copied, (size_t)(at - copied));
			copied = at + spaces;
		}
	}
	if (out.size)
		code = code_surround(arena, out.data, copied, "");
	bytes_free(&out);
	return code;
}

/* `number` is 0 for the kernel's own code. shaderc ignores `#pragma once`, so a macro stands in. */
static const char *prepare_text(struct compilation *compilation, const char *text, size_t number)
{
	struct arena *arena = &compilation->arena;

	text = code_tidy(arena, text);
	if (compilation->request.kernel.language == LANGUAGE_CUDA)
		return close_splices(arena, text);
	return (number ? directives_guard_once : directives_define_once)(
	        arena, text, arena_format(arena, "GPUD_ONCE_%zu", number));
}

/* A name in brackets is looked for in one place, by every compiler. */
static const char *pin_include(void *context, const char *directive)
{
	const struct source_file *file = context;
	struct arena *arena = &file->compilation->arena;
	const char *operands = directive_operands(directive, "include");
	struct header_name name;

	if (!operands || !header_name_read(arena, operands, &name))
		return NULL;

	const struct header *header = source_find_header(file, name);
	return header ? arena_format(arena, "include <%s>", header->name) : NULL;
}

static int by_define_name(const void *a, const void *b)
{
	return strcmp(((const struct define *)a)->name, ((const struct define *)b)->name);
}

static bool differ_beyond_spaces(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += strspn(a, " \t");
		b += strspn(b, " \t");
		if (*a != *b || !*a)
			return *a != *b;
	}
}

/* Compilers only warn of a redefinition, and not even that after an #undef. In its place goes an
 * #error, which they skip where they would have skipped the #define. */
static const char *forbid_redefinition(void *context, const char *directive)
{
	const struct source_file *file = context;
	struct arena *arena = &file->compilation->arena;
	const char *operands = directive_operands(directive, "define");

	if (!operands)
		return NULL;

	size_t length = strcspn(operands, " (");
	const char *name = arena_copy(arena, operands, length);
	const struct define *define = bsearch(&(struct define){.name = name}, file->context,
	                                      file->compilation->request.kernel.n_defines,
	                                      sizeof(*define), by_define_name);
	if (!define || !differ_beyond_spaces(operands + length, define->value))
		return NULL;
	return arena_format(
	        arena,
	        "error \"this line redefines %s, which the job's `defines` set; to make "
	        "it a default, put it under #ifndef %s\"",
	        name, name);
}

static bool protect_defines(struct compilation *compilation)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct define *sorted = arena_copy(&compilation->arena, kernel->defines,
	                                   kernel->n_defines * sizeof(*sorted));

	qsort(sorted, kernel->n_defines, sizeof(*sorted), by_define_name);
	for (size_t i = 1; i < kernel->n_defines; i++)
		if (!by_define_name(&sorted[i - 1], &sorted[i]) &&
		    differ_beyond_spaces(sorted[i - 1].value, sorted[i].value))
			return error_set(&compilation->err, ERR_COMPILE,
			                 "a -D in `options` redefines %.64s; give it one value",
			                 sorted[i].name);
	source_edit(compilation, forbid_redefinition, sorted);
	return true;
}

bool source_prepare(struct compilation *compilation)
{
	struct kernel_spec *kernel = &compilation->request.kernel;
	const char *code = prepare_text(compilation, kernel->code.data, 0);

	kernel->code = (struct span){code, strlen(code)};
	for (size_t i = 0; i < kernel->n_headers; i++)
		kernel->headers[i].text = prepare_text(compilation, kernel->headers[i].text, i + 1);
	if (kernel->n_headers)
		source_edit(compilation, pin_include, NULL);
	return !kernel->n_defines || protect_defines(compilation);
}
