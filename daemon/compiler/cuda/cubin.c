#include "daemon/compiler/cuda/cubin.h"

#include <stdlib.h>

#include "daemon/compiler/cuda/probe.h"

enum {
	STO_CUDA_ENTRY = 0x10,
	/* From sm_90 on, a kernel's shared section starts with this much for the driver. */
	RESERVED_SHARED_BYTES = 1024,
};

/* From the C++ library. */
char *cxa_demangle(const char *symbol, char *buffer, size_t *length,
                   int *status) __asm__("__cxa_demangle");

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool lies_inside(struct span image, uint64_t offset, uint64_t size)
{
	return offset <= image.size && size <= image.size - offset;
}

static struct span section_data(const struct cubin *cubin, size_t index)
{
	const Elf64_Shdr *section = index < cubin->n_sections ? &cubin->sections[index] : NULL;

	if (!section || !lies_inside(cubin->image, section->sh_offset, section->sh_size))
		return (struct span){"", 0};
	return (struct span){(const char *)cubin->image.data + section->sh_offset,
	                     section->sh_size};
}

static const char *string_at(struct span table, size_t offset)
{
	return offset < table.size ? (const char *)table.data + offset : "";
}

static const char *section_name(const struct cubin *cubin, size_t index)
{
	return index < cubin->n_sections
	               ? string_at(cubin->section_names, cubin->sections[index].sh_name)
	               : "";
}

static const char *symbol_name(const struct cubin *cubin, const Elf64_Sym *symbol)
{
	return string_at(cubin->symbol_names, symbol->st_name);
}

bool cubin_open(struct span image, struct cubin *cubin, struct error *err)
{
	const Elf64_Ehdr *header = image.data;

	*cubin = (struct cubin){.image = image};
	if (image.size < sizeof(*header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_CUDA)
		return error_set(err, ERR_COMPILE,
		                 "this is not a cubin; make one with `nvcc -cubin`");

	bool whole = header->e_shoff % sizeof(uint64_t) == 0 &&
	             lies_inside(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) &&
	             lies_inside(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
	if (whole) {
		cubin->sections = (const Elf64_Shdr *)((const char *)image.data + header->e_shoff);
		cubin->n_sections = header->e_shnum;
		cubin->section_names = section_data(cubin, header->e_shstrndx);
	}
	for (size_t i = 0; i < cubin->n_sections; i++) {
		const Elf64_Shdr *section = &cubin->sections[i];

		if (section->sh_type == SHT_PROGBITS)
			whole &= lies_inside(image, section->sh_offset, section->sh_size);
		if (section->sh_type == SHT_SYMTAB && section->sh_offset % sizeof(uint64_t) == 0) {
			cubin->symbols = section_data(cubin, i).data;
			cubin->n_symbols = section_data(cubin, i).size / sizeof(Elf64_Sym);
			cubin->symbol_names = section_data(cubin, section->sh_link);
		}
	}
	return (whole && cubin->n_symbols) ||
	       error_set(err, ERR_COMPILE, "the cubin is cut short or damaged");
}

const char **cubin_kernels(const struct cubin *cubin, struct arena *arena, size_t *count)
{
	const char **kernels = ARENA_NEW(arena, const char *, cubin->n_symbols);

	*count = 0;
	for (size_t i = 0; i < cubin->n_symbols; i++) {
		const Elf64_Sym *symbol = &cubin->symbols[i];
		const char *name = symbol_name(cubin, symbol);

		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    (symbol->st_other & STO_CUDA_ENTRY) && !strstr(name, PROBE_PREFIX))
			kernels[(*count)++] = name;
	}
	return kernels;
}

/* The section called `prefix` and then `kernel`, or 0, which is the empty one. */
static size_t find_section(const struct cubin *cubin, const char *prefix, const char *kernel)
{
	for (size_t i = 0; i < cubin->n_sections; i++) {
		const char *name = section_name(cubin, i);

		if (starts_with(name, prefix) && !strcmp(name + strlen(prefix), kernel))
			return i;
	}
	return 0;
}

uint32_t cubin_shared_bytes(const struct cubin *cubin, const char *kernel)
{
	uint64_t size = cubin->sections[find_section(cubin, ".nv.shared.", kernel)].sh_size;

	if (find_section(cubin, ".nv.shared.reserved.0", ""))
		size -= MIN(size, RESERVED_SHARED_BYTES);
	return size;
}

static bool is_variable(const struct cubin *cubin, const Elf64_Sym *symbol)
{
	/* String literals and the maths library's tables, which nothing writes. */
	static const char *const constant_prefixes[] = {"$", "__unnamed_", "__cudart_"};
	const char *section = section_name(cubin, symbol->st_shndx);

	for (size_t i = 0; i < ARRAY_LENGTH(constant_prefixes); i++)
		if (starts_with(symbol_name(cubin, symbol), constant_prefixes[i]))
			return false;
	return symbol->st_size && ELF64_ST_TYPE(symbol->st_info) != STT_SECTION &&
	       (starts_with(section, ".nv.global") || !strcmp(section, ".nv.constant3"));
}

/* Each one costs every job a copy, and headers declare dozens that no code uses. */
static bool is_writable(const struct cubin *cubin, const Elf64_Sym *symbol, const char *ptx)
{
	const char *name = symbol_name(cubin, symbol);
	const char *declaration = ptx ? strstr(ptx, name) : NULL;

	return starts_with(section_name(cubin, symbol->st_shndx), ".nv.global") &&
	       (!declaration || strstr(declaration + 1, name));
}

void cubin_describe(const struct cubin *cubin, const char *ptx, struct arena *arena,
                    struct program *program)
{
	struct variable *variables = ARENA_NEW(arena, struct variable, cubin->n_symbols);

	program->binary = cubin->image;
	program->variables = variables;
	for (size_t i = 0; i < cubin->n_symbols; i++) {
		const Elf64_Sym *symbol = &cubin->symbols[i];
		const char *name = symbol_name(cubin, symbol);

		if (!strcmp(name, "vprintf") || !strcmp(name, "__assertfail"))
			program->flags |= PROGRAM_PRINTS;
		else if (!strcmp(name, "malloc"))
			program->flags |= PROGRAM_USES_HEAP;
		else if (is_variable(cubin, symbol))
			variables[program->n_variables++] = (struct variable){
			        name, symbol->st_size, is_writable(cubin, symbol, ptx)};
	}
}

const char *demangle(struct arena *arena, const char *symbol)
{
	/* Without the check, a kernel called f would come back as "float". */
	char *plain = starts_with(symbol, "_Z") ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
	const char *name = plain ? arena_string(arena, plain) : symbol;

	free(plain);
	return starts_with(name, "void ") ? name + strlen("void ") : name;
}
