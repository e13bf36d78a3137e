/* How a shader prints. The compiler turns each call of printf into code that appends a record to a
 * storage buffer, and the runner makes text of the records. A record explains itself:
 *
 *	its length in words
 *	the format, and a NUL
 *	for each argument: an enum printed_type, then a digit that counts its components or else the
 *	text of a string, and a NUL
 *	NULs up to the next word, of which there is at least one
 *	the components, of one word each, or two if their type is a capital letter
 */
#pragma once

#include "daemon/ipc/program.h"

enum { MAX_PRINTF_CALLS = 16384, PRINTED_WORDS = 2 << 20 };

enum printed_type {
	PRINTED_SIGNED = 'i',
	PRINTED_UNSIGNED = 'u',
	PRINTED_FLOAT = 'f',
	PRINTED_LONG = 'I',
	PRINTED_UNSIGNED_LONG = 'U',
	PRINTED_DOUBLE = 'F',
	PRINTED_STRING = 's',
};

/* Both counts pass their limits if there was more to print. No record is cut short. */
struct printed_records {
	uint32_t n_calls;
	uint32_t n_words;
	uint32_t words[PRINTED_WORDS];
};

/* The buffer is in set 0, after the shader's own descriptors. */
static inline uint32_t printed_binding(const struct signature *signature)
{
	uint32_t binding = 0;

	for (size_t i = 0; i < signature->n_parameters; i++)
		if (signature->parameters[i].kind != PARAMETER_VALUE &&
		    !signature->parameters[i].set)
			binding = MAX(binding, signature->parameters[i].binding + 1);
	return binding;
}
