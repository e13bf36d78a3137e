/* gpuctl's command line. Options may stand before or after the command. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum option_id {
#define OPTION(id, ...) OPTION_##id,
#include "client/gpuctl/options.def"
#undef OPTION
	N_OPTIONS
};

struct options;

struct command {
	const char *name;
	const char *operands; /* as the help shows them */
	const char *summary;
	size_t min_operands;
	size_t max_operands;
	unsigned options;    /* those that it takes beside the common ones, as BIT(OPTION_...) */
	const char *example; /* what follows its name */
	int (*run)(const struct options *options); /* returns the exit status */
};

struct options {
	const struct command *command;
	const char *values[N_OPTIONS]; /* NULL if absent; empty for a flag that is set */
	struct bytes all[N_OPTIONS];   /* every value that was given, as char * */
	struct bytes compiler_flags;   /* of char * */
	char **operands;
	size_t n_operands;
};

/* Exits after --help and --version. */
bool options_parse(struct options *options, const struct command *commands, size_t n_commands,
                   int argc, char **argv, struct error *err);
void options_free(struct options *options);

char *const *options_all(const struct options *options, enum option_id id, size_t *count);
