/* Reads what gpud needs to know from a cubin, which is an ELF file. */
#pragma once

#include <elf.h>

#include "base/error.h"
#include "daemon/ipc/program.h"

struct cubin {
	struct span image;
	const Elf64_Shdr *sections;
	size_t n_sections;
	struct span section_names;
	const Elf64_Sym *symbols;
	size_t n_symbols;
	struct span symbol_names;
	const char **kernels; /* the symbols of those that are listed */
	size_t n_kernels;
};

/* Checks that every section and segment lies inside the image, which a NUL must follow. */
bool cubin_open(struct span image, struct arena *arena, struct cubin *cubin, struct error *err);

uint32_t cubin_target(const struct cubin *cubin);
/* Whether its architecture has the suffix a, as in sm_90a. */
bool cubin_is_specific(const struct cubin *cubin);
bool cubin_is_relocatable(const struct cubin *cubin);

/* Machine code runs on its own compute capability and, unless it is specific, on the later ones of
 * its family. */
bool machine_code_suits(uint32_t built_for, bool is_specific, uint32_t target);
bool cubin_suits(const struct cubin *cubin, uint32_t target, struct error *err);

/* Not gpud's probes, nor the kernels that CUB's headers and the device runtime bring along. */
bool kernel_is_listed(const char *symbol);
uint32_t cubin_shared_bytes(const struct cubin *cubin, const char *kernel);
/* Parameters of which only the sizes are known. */
void cubin_read_parameters(const struct cubin *cubin, struct arena *arena,
                           struct signature *signature);
/* Its registers and barriers, and what it requires of a launch. */
void cubin_read_resources(const struct cubin *cubin, const char *kernel,
                          struct resources_used *used);
/* Sets the program's binary, flags and variables. `ptx`, which the cubin came from, may be NULL.
 * Returns the variables, to be given types. */
struct variable *cubin_describe(const struct cubin *cubin, const char *ptx, struct arena *arena,
                                struct program *program);

/* Such as "scale(float*, int)". A name that is not mangled stays as it is. */
const char *demangle(struct arena *arena, const char *symbol);
