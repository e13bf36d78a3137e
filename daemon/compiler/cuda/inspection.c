#include "daemon/compiler/cuda/inspection.h"

#include <unistd.h>

#include "daemon/compiler/cuda/entries.h"
#include "daemon/compiler/cuda/occupancy.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/ptx.h"
#include "daemon/compiler/cuda/standard.h"
#include "daemon/compiler/cuda/tool.h"

bool inspection_compile(struct compilation *compilation, struct cuda_build *build,
                        bool (*compile)(struct compilation *, struct cuda_build *))
{
	struct kernel_spec *kernel = &compilation->request.kernel;
	const struct declarations *declarations = &build->source->declarations;
	struct kernel_spec plain = *kernel;

	*kernel = notes_add(&compilation->arena, &plain, declarations);
	bool ok = compile(compilation, build);
	*kernel = plain;
	if (!ok)
		return strcasestr(bytes_string(&compilation->log), "__gpud") &&
		       compile(compilation, build);
	build->notes = notes_read(&compilation->arena, build->ptx, declarations);
	notes_hide(&compilation->log);
	return true;
}

static bool asks_for_report(const struct kernel_spec *kernel)
{
	for (size_t i = 0; i < kernel->n_options; i++)
		if (!strcmp(kernel->options[i].text, "--ptxas-options=-v") ||
		    !strcmp(kernel->options[i].text, "--ptxas-options=--verbose"))
			return true;
	return false;
}

/* Leaves the warnings, and the remarks that have a number, such as those on lost speed. */
static void drop_report(struct bytes *log, const char *report)
{
	log->size -= strlen(report);
	for (const char *at = report, *end; *at; at = end) {
		end = at + strcspn(at, "\n");
		end += *end == '\n';
		if (*at != ' ' && (strncmp(at, "ptxas info", strlen("ptxas info")) != 0 ||
		                   memmem(at, end - at, ": (C", strlen(": (C"))))
			bytes_append(log, at, (size_t)(end - at));
	}
	bytes_append_string(log, "");
}

bool inspection_assemble(struct compilation *compilation, struct cuda_build *build)
{
	size_t warnings = compilation->log.size;

	compilation->program.ptx = ptx_without_probes(&compilation->arena, build->ptx);
	/* Debugging information refers to the probes, so with it they must stay. */
	if (!strstr(build->ptx, ".debug_info"))
		build->ptx = compilation->program.ptx;
	if (!ptx_assemble(compilation, build))
		return false;
	build->report =
	        arena_string(&compilation->arena, bytes_string(&compilation->log) + warnings);
	if (!asks_for_report(&compilation->request.kernel))
		drop_report(&compilation->log, build->report);
	return true;
}

/* A macro among a kernel's parameters may have hidden some from its note. */
static const struct note *find_note(struct arena *arena, const struct cuda_build *build,
                                    const struct cubin *cubin, const char *symbol)
{
	const struct note *note = notes_find(arena, &build->notes, symbol);
	struct signature built = {.symbol = symbol};
	struct signature noted = {0};

	if (!note)
		return NULL;
	cubin_read_parameters(cubin, arena, &built);
	probe_decode(note->probe, arena, &noted);
	return built.n_parameters == noted.n_parameters ? note : NULL;
}

/* The kernels that macros declare need a second compile. If that fails, their parameters have only
 * sizes, as those of the libraries' kernels do. */
static void probe_the_rest(struct compilation *compilation, struct cuda_build *build)
{
	struct arena *arena = &compilation->arena;
	struct bytes log = compilation->log;
	size_t *indices = ARENA_NEW(arena, size_t, build->n_addresses);
	struct cuda_build again = {build->source,
	                           .addresses = ARENA_NEW(arena, const char *, build->n_addresses)};

	for (size_t i = 0; i < build->n_addresses; i++) {
		const char *kernel = demangle(arena, build->symbols[i]);

		if (build->probes[i] || name_is_of_library(kernel))
			continue;
		indices[again.n_addresses] = i;
		again.addresses[again.n_addresses++] = entry_address(arena, kernel);
	}
	compilation->log = (struct bytes){0};
	if (again.n_addresses && build_source(compilation, &again))
		for (size_t i = 0; i < again.n_addresses; i++)
			build->probes[indices[i]] = again.probes[i];
	bytes_free(&compilation->log);
	compilation->log = log;
}

void inspection_list_kernels(struct compilation *compilation, struct cuda_build *build,
                             const struct cubin *cubin)
{
	struct arena *arena = &compilation->arena;

	if (!compilation->request.n_entries) {
		build->symbols = cubin->kernels;
		build->n_addresses = cubin->n_kernels;
		build->probes = ARENA_NEW(arena, const char *, build->n_addresses);
	}
	build->declared = ARENA_NEW(arena, const struct declaration *, build->n_addresses);
	for (size_t i = 0; i < build->n_addresses; i++) {
		const struct note *note = find_note(arena, build, cubin, build->symbols[i]);

		if (note) {
			build->probes[i] = note->probe;
			build->declared[i] = note->declaration;
		}
	}
	probe_the_rest(compilation, build);
}

/* A note lies in its variable's namespace. */
static bool is_note_of(struct arena *arena, const struct note *note, const char *variable)
{
	const char *name = variable_name(arena, demangle(arena, note->symbol));
	const char *end = name ? strstr(name, NOTE_PREFIX) : NULL;

	return end && !strncmp(name, variable, (size_t)(end - name)) &&
	       !strcmp(variable + (end - name), note->declaration->name);
}

/* Also leaves out the variables of the libraries, and those inside functions. */
static void describe_variables(struct compilation *compilation, const struct notes *notes,
                               struct variable *variables)
{
	struct arena *arena = &compilation->arena;
	size_t count = 0;

	for (size_t i = 0; i < compilation->program.n_variables; i++) {
		struct variable variable = variables[i];
		const char *name = variable_name(arena, variable.name);

		if (!name)
			continue;
		variable.name = name;
		for (size_t j = 0; !variable.n_types && j < notes->count; j++) {
			const struct note *note = &notes->list[j];

			if (!strstr(name, note->declaration->name) ||
			    !is_note_of(arena, note, name))
				continue;
			const struct variable *noted =
			        probe_decode_variables(note->probe, arena, 1);
			variable.types = noted->types;
			variable.n_types = noted->size == variable.size ? noted->n_types : 0;
		}
		/* The user's own code may have a namespace called cuda too. */
		if (variable.n_types || !name_is_of_library(name))
			variables[count++] = variable;
	}
	compilation->program.n_variables = count;
}

static bool disassemble(struct compilation *compilation, struct span cubin)
{
	struct bytes warnings = compilation->log;
	struct bytes arguments = {0};

	compilation->log = (struct bytes){0};
	tool_add(&arguments, "--print-code");
	tool_add(&arguments, "--print-line-info");
	tool_add(&arguments, "inspected.cubin");
	bool ok = tool_write(compilation, "inspected.cubin", cubin) &&
	          tool_run(compilation, "nvdisasm", &arguments);

	compilation->program.sass =
	        arena_string(&compilation->arena, bytes_string(&compilation->log));
	bytes_free(&compilation->log);
	compilation->log = warnings;
	unlink(tool_path(compilation, "inspected.cubin"));
	bytes_free(&arguments);
	if (!ok && compilation->err.kind == ERR_UNSUPPORTED)
		error_format(&compilation->err, ERR_UNSUPPORTED,
		             "SASS needs nvdisasm in the bin folder of the daemon's CUDA toolkit; "
		             "with NVIDIA's wheels: pip install nvidia-cuda-nvdisasm");
	return ok;
}

bool inspection_finish(struct compilation *compilation, const struct cuda_build *build,
                       const struct cubin *cubin, struct signature *entries,
                       struct variable *variables)
{
	uint32_t target = compilation->request.target;
	struct error mismatch;

	/* A cubin can be inspected for a device that cannot run it. */
	if (!cubin_suits(cubin, target, &mismatch)) {
		bytes_printf(&compilation->log, "warning: %s\n", mismatch.message);
		target = cubin_target(cubin);
	}
	for (size_t i = 0; i < compilation->program.n_entries; i++) {
		cubin_read_resources(cubin, entries[i].symbol, &entries[i].used);
		ptx_read_spills(build->report ?: "", entries[i].symbol, &entries[i].used);
		occupancy_calculate(target, &entries[i]);
	}
	describe_variables(compilation, &build->notes, variables);
	return !compilation->request.disassembles || disassemble(compilation, cubin->image);
}
