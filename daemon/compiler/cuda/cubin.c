#include "daemon/compiler/cuda/cubin.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/cuda/probe.h"

/* The device runtime's static symbols have this in their names. */
#define DEVICE_RUNTIME_FILE "_cuda_device_runtime_cu_"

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

static void list_kernels(struct cubin *cubin, struct arena *arena)
{
	cubin->kernels = ARENA_NEW(arena, const char *, cubin->n_symbols);
	for (size_t i = 0; i < cubin->n_symbols; i++) {
		const Elf64_Sym *symbol = &cubin->symbols[i];
		const char *name = symbol_name(cubin, symbol);

		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    (symbol->st_other & STO_CUDA_ENTRY) && kernel_is_listed(name))
			cubin->kernels[cubin->n_kernels++] = name;
	}
}

bool cubin_open(struct span image, struct arena *arena, struct cubin *cubin, struct error *err)
{
	const Elf64_Ehdr *header = image.data;
	size_t symbols = 0;

	*cubin = (struct cubin){.image = image};
	if (image.size < sizeof(*header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_CUDA)
		return error_set(err, ERR_COMPILE,
		                 "this is not a cubin; make one with `nvcc -cubin`");

	bool whole = lies_inside(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) &&
	             lies_inside(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
	if (whole) {
		/* The tables are copied, since CUDA 13.5 does not align them. */
		cubin->sections = arena_copy(arena, (const char *)image.data + header->e_shoff,
		                             header->e_shnum * sizeof(Elf64_Shdr));
		cubin->n_sections = header->e_shnum;
		cubin->section_names = section_data(cubin, header->e_shstrndx);
	}
	for (size_t i = 0; i < cubin->n_sections; i++) {
		const Elf64_Shdr *section = &cubin->sections[i];

		/* SHT_LOPROC is .nv.info. Some of NVIDIA's later types take no room in the file. */
		if (section->sh_type != SHT_NOBITS && section->sh_type <= SHT_LOPROC)
			whole &= lies_inside(image, section->sh_offset, section->sh_size);
		if (section->sh_type == SHT_SYMTAB)
			symbols = i;
	}
	for (size_t i = 0; whole && i < header->e_phnum; i++) {
		Elf64_Phdr segment;

		memcpy(&segment, (const char *)image.data + header->e_phoff + i * sizeof(segment),
		       sizeof(segment));
		whole = lies_inside(image, segment.p_offset, segment.p_filesz);
	}
	if (symbols) {
		struct span table = section_data(cubin, symbols);

		cubin->symbols = arena_copy(arena, table.data, table.size);
		cubin->n_symbols = table.size / sizeof(Elf64_Sym);
		cubin->symbol_names = section_data(cubin, cubin->sections[symbols].sh_link);
		list_kernels(cubin, arena);
	}
	return (whole && cubin->n_symbols) ||
	       error_set(err, ERR_COMPILE, "the cubin is cut short or damaged");
}

static bool has_new_flags(const struct cubin *cubin)
{
	enum { FIRST_ABI_WITH_SHIFT = 8 };

	return ((const Elf64_Ehdr *)cubin->image.data)->e_ident[EI_ABIVERSION] >=
	       FIRST_ABI_WITH_SHIFT;
}

uint32_t cubin_target(const struct cubin *cubin)
{
	const Elf64_Ehdr *header = cubin->image.data;

	return (uint8_t)(header->e_flags >> (has_new_flags(cubin) ? 8 : 0));
}

bool cubin_is_relocatable(const struct cubin *cubin)
{
	return ((const Elf64_Ehdr *)cubin->image.data)->e_type == ET_REL;
}

bool machine_code_suits(uint32_t built_for, bool is_specific, uint32_t target)
{
	/* A family shares a major number. But sm_101, which CUDA 13 calls sm_110, stands alone. */
	if (is_specific || built_for == 101 || target == 101)
		return built_for == target;
	return built_for / 10 == target / 10 && built_for <= target;
}

bool cubin_suits(const struct cubin *cubin, uint32_t target, struct error *err)
{
	bool is_specific = cubin_is_specific(cubin);

	return machine_code_suits(cubin_target(cubin), is_specific, target) ||
	       error_set(
	               err, ERR_UNSUPPORTED,
	               "the cubin is for sm_%u%s, but this device is sm_%u; build it for that, or "
	               "send its source or PTX",
	               cubin_target(cubin), is_specific ? "a" : "", target);
}

bool kernel_is_listed(const char *symbol)
{
	return !strstr(symbol, PROBE_PREFIX) && !strstr(symbol, DEVICE_RUNTIME_FILE) &&
	       !(strstr(symbol, "3cub") && strstr(symbol, "11EmptyKernel"));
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

	if (cubin_target(cubin) >= 90)
		size -= MIN(size, RESERVED_SHARED_BYTES);
	return size;
}

enum {
	FORMAT_SIZED = 4,
	MAX_THREADS = 0x05,
	REQUIRED_BLOCK = 0x10,
	PARAMETER_INFO = 0x17,
	REGISTER_COUNT = 0x2f,
	REQUIRED_CLUSTER = 0x3d,
	LARGE_PARAMETER_INFO = 0x45,
	BARRIER_COUNT = 0x4c,
	SPECIFIC_TARGET = 0x09, /* in .nv.compat */
};

/* A record of a .nv.info or .nv.compat section. A small value stands in place of its size. */
struct attribute {
	uint8_t format, kind;
	uint16_t size;
	uint32_t words[3];
};

static bool next_attribute(struct span *rest, struct attribute *attribute)
{
	const size_t head = offsetof(struct attribute, words);

	*attribute = (struct attribute){0};
	if (rest->size < head)
		return false;
	memcpy(attribute, rest->data, head);

	size_t size = head + (attribute->format == FORMAT_SIZED ? attribute->size : 0);
	if (size > rest->size)
		return false;
	memcpy(attribute, rest->data, MIN(size, sizeof(*attribute)));
	*rest = (struct span){(const char *)rest->data + size, rest->size - size};
	return true;
}

void cubin_read_parameters(const struct cubin *cubin, struct arena *arena,
                           struct signature *signature)
{
	struct span rest = section_data(cubin, find_section(cubin, ".nv.info.", signature->symbol));
	size_t room = rest.size / sizeof(struct attribute);
	struct parameter *parameters = ARENA_NEW(arena, struct parameter, room);
	struct type *types = ARENA_NEW(arena, struct type, room);
	struct attribute info;

	while (next_attribute(&rest, &info)) {
		uint32_t index = info.words[1] & 0xffff;
		uint32_t size =
		        info.kind == PARAMETER_INFO ? info.words[2] >> 18 : info.words[2] & 0xffff;

		if ((info.kind != PARAMETER_INFO && info.kind != LARGE_PARAMETER_INFO) ||
		    index >= room)
			continue;
		parameters[index] =
		        (struct parameter){PARAMETER_VALUE, index, .offset = info.words[1] >> 16};
		snprintf(parameters[index].type_name, sizeof(parameters->type_name), "%u bytes",
		         size);
		types[index] =
		        (struct type){TYPE_OPAQUE, .size = size, .align = 1, .dtypes = ANY_DTYPE};
		signature->n_parameters = MAX(signature->n_parameters, index + 1);
		signature->value_bytes =
		        MAX(signature->value_bytes, parameters[index].offset + size);
	}
	signature->parameters = parameters;
	signature->types = types;
	signature->n_types = signature->n_parameters;
}

bool cubin_is_specific(const struct cubin *cubin)
{
	enum { OLD_FLAG = 0x800, NEW_FLAG = 0x8 }; /* until CUDA 13, which has the attribute */
	const Elf64_Ehdr *header = cubin->image.data;
	struct span rest = section_data(cubin, find_section(cubin, ".nv.compat", ""));
	struct attribute info;

	while (next_attribute(&rest, &info))
		if (info.kind == SPECIFIC_TARGET)
			return info.size;
	return header->e_flags & (has_new_flags(cubin) ? NEW_FLAG : OLD_FLAG);
}

static uint32_t count_registers(const struct cubin *cubin, const char *kernel)
{
	struct span rest = section_data(cubin, find_section(cubin, ".nv.info", ""));
	struct attribute info;

	while (next_attribute(&rest, &info))
		if (info.kind == REGISTER_COUNT && info.words[0] < cubin->n_symbols &&
		    !strcmp(symbol_name(cubin, &cubin->symbols[info.words[0]]), kernel))
			return info.words[1];
	return 0;
}

void cubin_read_resources(const struct cubin *cubin, const char *kernel,
                          struct resources_used *used)
{
	struct span rest = section_data(cubin, find_section(cubin, ".nv.info.", kernel));
	struct attribute info;

	used->registers = count_registers(cubin, kernel);
	while (next_attribute(&rest, &info))
		if (info.kind == MAX_THREADS)
			used->max_threads = info.words[0] * info.words[1] * info.words[2];
		else if (info.kind == REQUIRED_BLOCK)
			memcpy(used->block, info.words, sizeof(used->block));
		else if (info.kind == REQUIRED_CLUSTER)
			memcpy(used->cluster, info.words, sizeof(used->cluster));
		else if (info.kind == BARRIER_COUNT)
			used->barriers = info.size;
}

/* The assembler adds some of its own, such as that for a slow division. */
static bool is_own_function(const char *name, const Elf64_Sym *symbol)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
	       !(symbol->st_other & STO_CUDA_ENTRY) && !strstr(name, "__internal_") &&
	       !strstr(name, "__cuda_") && !strstr(name, "__gpud_");
}

static bool is_variable(const struct cubin *cubin, const Elf64_Sym *symbol)
{
	/* String literals and the tables of the maths library and the device runtime, which nothing
	 * writes. */
	static const char *const constant_prefixes[] = {"$", "__unnamed_", "__cudart_",
	                                                "cudartError", "__CNPRT_"};
	const char *section = section_name(cubin, symbol->st_shndx);

	for (size_t i = 0; i < ARRAY_LENGTH(constant_prefixes); i++)
		if (starts_with(symbol_name(cubin, symbol), constant_prefixes[i]))
			return false;
	return symbol->st_size && kernel_is_listed(symbol_name(cubin, symbol)) &&
	       ELF64_ST_TYPE(symbol->st_info) != STT_SECTION &&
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

struct variable *cubin_describe(const struct cubin *cubin, const char *ptx, struct arena *arena,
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
		else if (!strcmp(name, "malloc") || !strcmp(name, "__cuda_syscall_aligned_malloc"))
			program->flags |= PROGRAM_USES_HEAP;
		else if (is_own_function(name, symbol))
			program->flags |= PROGRAM_CALLS;
		else if (is_variable(cubin, symbol))
			variables[program->n_variables++] =
			        (struct variable){demangle(arena, name), name, symbol->st_size,
			                          .is_writable = is_writable(cubin, symbol, ptx)};
	}
	return variables;
}

/* Relocatable code puts __nv_static_N_, and N characters about its file, before a static name. */
static const char *without_file(const char *symbol)
{
	char *rest;

	if (!starts_with(symbol, "__nv_static_"))
		return symbol;
	size_t length = strtoul(symbol + strlen("__nv_static_"), &rest, 10);
	return length < strlen(rest) && length + 2 < strlen(rest) ? rest + length + 2 : symbol;
}

/* A function as a template's argument comes as &(twice(float)), which C++ writes as twice. */
static void simplify_functions(char *text)
{
	for (char *start = text; (start = strstr(start, "&("));) {
		char *name = start + strlen("&(");
		char *list = NULL;
		char *end = name;

		for (int depth = 0; *end && (depth || *end != ')'); end++) {
			if (!depth && *end == '(')
				list = end;
			if (!depth && *end == ' ' && !list)
				name = end + 1; /* after the type that a template returns */
			depth += (*end == '(' || *end == '<') - (*end == ')' || *end == '>');
		}
		if (*end && list) {
			memmove(start, name, (size_t)(list - name));
			memmove(start + (list - name), end + 1, strlen(end + 1) + 1);
		}
		start++;
	}
}

/* A template's name comes after its return type, which may be as long as enable_if<...>::type. */
static const char *skip_return_type(const char *text)
{
	const char *name = text;
	int angles = 0;
	int parentheses = 0;

	for (const char *at = text; *at; at++) {
		bool is_outside = !angles && !parentheses;

		if (is_outside && *at == ' ')
			name = at + 1;
		else if (is_outside && *at == '(' && at > name && at[-1] != ':')
			return name;
		parentheses += (*at == '(') - (*at == ')');
		angles += parentheses ? 0 : (*at == '<') - (*at == '>');
	}
	return text;
}

const char *demangle(struct arena *arena, const char *symbol)
{
	symbol = without_file(symbol);

	/* Without the check, a kernel called f would come back as "float". */
	char *plain = starts_with(symbol, "_Z") ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
	if (plain)
		simplify_functions(plain);

	const char *name = plain ? arena_string(arena, skip_return_type(plain)) : symbol;
	free(plain);
	return name;
}
