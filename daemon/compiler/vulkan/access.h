/* Finds out which of a module's variables and buffer references its code really uses. */
#pragma once

#include "daemon/compiler/vulkan/module.h"

/* What is known of a variable, or of all pointers of one type. */
struct access {
	bool is_used;   /* the code reads or writes through it */
	uint32_t align; /* what that code assumes of a buffer reference's address; 0 if nothing */
	/* GLSL indexes a reference by adding to its address, and declares no stride. */
	uint32_t claimed_align; /* at most its buffer_reference_align */
	uint32_t step;          /* divides all that the code adds to it; 0 if it adds nothing */
	bool is_scaled;         /* some of that is a variable times a constant */
};

/* Returns an array that is indexed by id. */
const struct access *find_accesses(const struct spirv_module *module);
