/* Whole programs, through nvcc. Only their device code is compiled, so no host code ever runs. */
#include "base/file.h"
#include "daemon/compiler/cuda/build.h"
#include "daemon/compiler/cuda/dialect.h"
#include "daemon/compiler/cuda/tool.h"
#include "daemon/ipc/toolkit.h"
#include "protocol/directives.h"

/* nvcc has no name expressions, so each address initialises a variable, and the PTX then spells
 * out its symbol. Errors there are told by this file name. */
#define ENTRIES_NAME "gpud-entries"
#define ENTRY_VARIABLE "__gpud_symbol_"
#define MAIN_NAME "__main__.cu" /* which no #include means */

static bool write_text(struct compilation *compilation, const char *name, const char *text)
{
	return tool_write(compilation, arena_format(&compilation->arena, "source/%s", name),
	                  (struct span){text, strlen(text)});
}

static bool write_sources(struct compilation *compilation, const struct cuda_build *build)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct arena *arena = &compilation->arena;
	struct bytes source = {0};
	const char *probe;

	dialect_edit_for_nvcc(compilation);
	bytes_append_string(&source, DIALECT_MACROS);
	bytes_printf(&source, "%s#line 1 \"%s\"\n%s\n\n#line 1 \"" ENTRIES_NAME "\"\n",
	             build_prelude(compilation, build), kernel->filename,
	             (const char *)kernel->code.data);
	for (size_t i = 0; i < build->n_addresses; i++)
		bytes_printf(&source, "__device__ void *" ENTRY_VARIABLE "%zu = (void *)%s;\n",
		             2 * i, build->addresses[i]);
	for (size_t i = 0; (probe = build_probe(compilation, build, i)); i++)
		bytes_printf(&source, "__device__ void *" ENTRY_VARIABLE "%zu = (void *)&%s;\n",
		             2 * i + 1, probe);
	bool ok = write_text(compilation, MAIN_NAME, source.data);
	for (size_t i = 0; ok && i < kernel->n_headers; i++) {
		const struct header *header = &kernel->headers[i];

		ok = write_text(compilation, arena_format(arena, "headers/%s", header->name),
		                code_surround(arena,
		                              arena_format(arena, "#line 1 \"%s\"\n", header->name),
		                              header->text, ""));
	}
	bytes_free(&source);
	return ok;
}

/* Blanks the variable's line, since it has served. */
static const char *take_symbol(struct arena *arena, char *ptx, size_t index)
{
	const char *lead = arena_format(arena, ENTRY_VARIABLE "%zu = ", index);
	char *start = strstr(ptx, lead);

	if (!start)
		return "";
	const char *value = start + strlen(lead);
	const char *symbol = arena_copy(arena, value, strcspn(value, ";"));
	while (start > ptx && start[-1] != '\n')
		start--;
	memset(start, ' ', strcspn(start, "\n"));
	return symbol;
}

static bool run_nvcc(struct compilation *compilation, const struct cuda_build *build)
{
	struct bytes arguments = {0};

	tool_add(&arguments, "-ptx");
	tool_add(&arguments,
	         arena_format(&compilation->arena, "-arch=%s", build_architecture(compilation)));
	if (build->source->is_relocatable)
		tool_add(&arguments, "-rdc=true");
	tool_add(&arguments, "-Isource/headers");
	/* nvcc knows only the headers beside it, and wheels may lie in several places. */
	if (toolkit_locate(&compilation->arena).n_folders > 1)
		tool_add_includes(&arguments, &compilation->arena, "-isystem=");
	/* What NVRTC allows by itself, and what so many programs' makefiles ask for. */
	tool_add(&arguments, "--expt-relaxed-constexpr");
	if (build->source->has_lambdas)
		tool_add(&arguments, "--extended-lambda");
	tool_add_options(&arguments, &compilation->request.kernel, TO_NVCC);
	tool_add(&arguments, "-o=main.ptx");
	tool_add(&arguments, "source/" MAIN_NAME);
	bool ok = tool_run(compilation, "nvcc", &arguments);
	bytes_free(&arguments);
	return ok;
}

bool nvcc_build(struct compilation *compilation, struct cuda_build *build)
{
	struct arena *arena = &compilation->arena;
	struct error *err = &compilation->err;
	const char *complaint = arena_string(arena, err->message);
	const char *first_log = arena_string(arena, bytes_string(&compilation->log));
	struct span ptx;

	bytes_clear(&compilation->log);
	bool ok = write_sources(compilation, build) && run_nvcc(compilation, build) &&
	          tool_read(compilation, "main.ptx", &ptx);
	file_remove_tree(tool_path(compilation, "source"));
	build->blames_entries = !ok && strstr(err->message, ENTRIES_NAME);
	if (!ok && (err->kind == ERR_UNSUPPORTED ||
	            strstr(bytes_string(&compilation->log), "host compiler"))) {
		error_format_prefix(err, "%s; " NVCC_MISSING ", but: ", complaint);
		err->kind = ERR_COMPILE;
		bytes_append_string(&compilation->log, first_log);
	}
	if (!ok)
		return false;

	build->ptx = ptx.data;
	build->cubin = (struct span){0};
	build->symbols = ARENA_NEW(arena, const char *, build->n_addresses);
	build->probes = ARENA_NEW(arena, const char *, build->n_addresses + 1);
	for (size_t i = 0; i < build->n_addresses; i++)
		build->symbols[i] = take_symbol(arena, (char *)ptx.data, 2 * i);
	for (size_t i = 0; i <= build->n_addresses; i++)
		build->probes[i] = take_symbol(arena, (char *)ptx.data, 2 * i + 1);
	return true;
}
