/* Loads a library at run time, so that one build serves machines with and without it. */
#pragma once

#include "base/error.h"

struct import {
	const char *name;
	void *pointer; /* the address of the function pointer to set */
};

/* A header's macro may turn `function` into a versioned name, which is then the one loaded. */
#define IMPORT_NAME(function) #function
#define IMPORT(table, function)                          \
	{                                                \
		IMPORT_NAME(function), &(table).function \
	}
#define IMPORTED(function) __typeof__ (&(function))(function)

/* Fails with ERR_UNSUPPORTED if the library is not there, and ERR_INTERNAL if it is too old. */
bool library_load(const char *path, const struct import *imports, size_t count, struct error *err);
