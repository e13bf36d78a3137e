#include "client/gpuctl/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "client/gpuctl/compiler_flags.h"

enum {
	COMMON_OPTIONS = BIT(OPTION_SOCKET) | BIT(OPTION_PRIVATE) | BIT(OPTION_JSON) |
	                 BIT(OPTION_HELP) | BIT(OPTION_VERSION),
	FIRST_LONG_OPTION = 256,
};

static const struct {
	const char *name;
	char letter;
	const char *value;
	const char *meaning;
} table[N_OPTIONS] = {
#define OPTION(id, name, letter, value, meaning) {name, letter, value, meaning},
#include "client/gpuctl/options.def"
#undef OPTION
};

static void print_options(unsigned wanted)
{
	char usage[64];

	puts("\nOptions:");
	for (size_t i = 0; i < N_OPTIONS; i++) {
		const char letter[] = {table[i].letter ? '-' : 0, table[i].letter, ',', ' ', 0};

		snprintf(usage, sizeof(usage), "%s--%s %s", letter, table[i].name,
		         table[i].value ?: "");
		if (wanted & BIT(i))
			printf("  %-26s %s\n", usage, table[i].meaning);
	}
}

static void print_help(const struct command *commands, size_t n_commands)
{
	char usage[64];

	puts("Usage: gpuctl [OPTION]... COMMAND\nRuns jobs on GPUs through gpud.\n\nCommands:");
	for (size_t i = 0; i < n_commands; i++) {
		snprintf(usage, sizeof(usage), "%s %s", commands[i].name, commands[i].operands);
		printf("  %-26s %s\n", usage, commands[i].summary);
	}
	print_options(COMMON_OPTIONS);
	puts("\nExamples:");
	for (size_t i = 0; i < n_commands; i++)
		printf("  gpuctl %s %s\n", commands[i].name, commands[i].example);
	puts("\n`gpuctl COMMAND --help` adds that command's options. The manual is gpuctl(1).");
}

static void print_command_help(const struct command *command)
{
	printf("Usage: gpuctl %s [OPTION]... %s\n%c%s.\n", command->name, command->operands,
	       toupper(*command->summary), command->summary + 1);
	print_options(command->options | COMMON_OPTIONS);
	printf("\nExample:\n  gpuctl %s %s\n", command->name, command->example);
}

static bool unknown_option(const char *typed, struct error *err)
{
	struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};

	for (size_t i = 0; i < N_OPTIONS; i++)
		suggestion_consider(&suggestion, table[i].name);
	return error_set(err, ERR_INVALID, "unknown option %s; did you mean --%s?", typed,
	                 suggestion.best);
}

/* Reads on after a mistake, so that a later --json still shapes the error. */
static bool read_options(struct options *options, int argc, char **argv, struct error *err)
{
	struct option flags[N_OPTIONS + 1] = {0};
	char letters[2 * N_OPTIONS + 2] = ":";
	bool ok = true;

	for (int i = 0; i < N_OPTIONS; i++) {
		flags[i] =
		        (struct option){table[i].name, table[i].value != NULL, NULL,
		                        table[i].letter ? table[i].letter : FIRST_LONG_OPTION + i};
		if (table[i].letter)
			memcpy(letters + strlen(letters), (char[]){table[i].letter, ':'},
			       1 + flags[i].has_arg);
	}
	for (int flag; (flag = getopt_long(argc, argv, letters, flags, NULL)) != -1;) {
		size_t i = 0;

		while (i < N_OPTIONS && flags[i].val != flag)
			i++;
		if (i < N_OPTIONS) {
			options->values[i] = optarg ? optarg : "";
			bytes_append(&options->all[i], &optarg, sizeof(optarg));
			continue;
		}
		if (ok && flag == ':')
			ok = error_set(err, ERR_INVALID, "%s needs a value", argv[optind - 1]);
		else if (ok)
			ok = unknown_option(optopt && optopt < FIRST_LONG_OPTION
			                            ? (char[]){'-', (char)optopt, 0}
			                            : argv[optind - 1],
			                    err);
	}
	return ok;
}

static bool check_usage(const struct options *options, struct error *err)
{
	const struct command *command = options->command;

	if (options->n_operands < command->min_operands ||
	    options->n_operands > command->max_operands)
		return error_set(err, ERR_INVALID, "usage: gpuctl %s %s", command->name,
		                 command->operands);
	for (size_t i = 0; i < N_OPTIONS; i++)
		if (options->values[i] && !((command->options | COMMON_OPTIONS) & BIT(i)))
			return error_set(err, ERR_INVALID, "%s does not take --%s", command->name,
			                 table[i].name);
	if (options->values[OPTION_SOCKET] && options->values[OPTION_PRIVATE])
		return error_set(err, ERR_INVALID, "give --socket or --private, not both");
	if (options->values[OPTION_JSON] && options->values[OPTION_PROMETHEUS])
		return error_set(err, ERR_INVALID, "give --json or --prometheus, not both");
	return true;
}

static const struct command *find_command(const char *name, const struct command *commands,
                                          size_t n_commands, struct error *err)
{
	struct suggestion suggestion = {.typed = name};

	if (!name) {
		error_format(err, ERR_INVALID, "give a command; `gpuctl --help` lists them");
		return NULL;
	}
	for (size_t i = 0; i < n_commands; i++) {
		if (!strcmp(name, commands[i].name))
			return &commands[i];
		suggestion_consider(&suggestion, commands[i].name);
	}
	error_format(err, ERR_INVALID, "unknown command \"%s\"; did you mean %s?", name,
	             suggestion.best ?: "--help");
	return NULL;
}

bool options_parse(struct options *options, const struct command *commands, size_t n_commands,
                   int argc, char **argv, struct error *err)
{
	*options = (struct options){0};
	argc = compiler_flags_take(argc, argv, &options->compiler_flags);
	if (!read_options(options, argc, argv, err))
		return false;
	options->command = find_command(argv[optind], commands, n_commands, err);
	if (options->values[OPTION_HELP] && options->command)
		print_command_help(options->command);
	else if (options->values[OPTION_HELP])
		print_help(commands, n_commands);
	else if (options->values[OPTION_VERSION])
		puts("gpuctl " PACKAGE_VERSION);
	if (options->values[OPTION_HELP] || options->values[OPTION_VERSION])
		exit(EXIT_SUCCESS);
	if (!options->command)
		return false;
	options->operands = argv + optind + 1;
	options->n_operands = argc - optind - 1;
	return check_usage(options, err);
}

char *const *options_all(const struct options *options, enum option_id id, size_t *count)
{
	*count = options->all[id].size / sizeof(char *);
	return (char *const *)options->all[id].data;
}

void options_free(struct options *options)
{
	for (size_t i = 0; i < N_OPTIONS; i++)
		bytes_free(&options->all[i]);
	bytes_free(&options->compiler_flags);
}
