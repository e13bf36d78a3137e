/* A kernel's `options`, as nvcc's and glslc's users type them: in one string or in many. */
#include <fnmatch.h>
#include <stdlib.h>

#include "daemon/spec/parser.h"

enum { MAX_WORDS = 1024, MAX_VALUE_BYTES = 32 };

struct word {
	char *text;
	const cJSON *origin;
};

struct words {
	struct word *next;
	struct word *end;
	size_t n_values; /* that they can have at most, where commas separate them */
};

static bool split(const struct reader *in, const cJSON *json, struct words *words)
{
	bool is_list = cJSON_IsArray(json);

	words->next = words->end = ARENA_NEW(in->arena, struct word, MAX_WORDS);
	for (const cJSON *item = is_list ? json->child : json; item;
	     item = is_list ? item->next : NULL) {
		const char *text;
		char *rest;

		if (!read_string(in, item, &text))
			return false;
		for (char *word = (char *)text; (word = strtok_r(word, " \t\r\n", &rest));
		     word = NULL) {
			for (const char *at = word; at; at = strchr(at + 1, ','))
				words->n_values++;
			if (words->n_values > MAX_WORDS)
				return reader_fail_as(in, json, ERR_LIMIT, "more than %d options",
				                      MAX_WORDS);
			*words->end++ = (struct word){word, item};
		}
	}
	return true;
}

static char *next_value(struct words *words)
{
	return words->next < words->end ? words->next++->text : NULL;
}

static bool add_define(const struct reader *in, struct word word, struct words *words,
                       struct kernel_spec *kernel)
{
	char *value = word.text[2] ? word.text + 2 : next_value(words);
	const char *name = strsep(&value, "=");

	if (!name || !is_identifier(name))
		return reader_fail(in, word.origin, "expected -DNAME or -DNAME=VALUE");
	kernel->defines[kernel->n_defines++] = (struct define){name, value ? value : "1"};
	return true;
}

static bool refuse(const struct reader *in, struct word word, enum api api)
{
	if (!fnmatch("?(-)-@(arch|gpu-architecture|gencode|generate-code|code)", word.text,
	             FNM_EXTMATCH))
		return reader_fail(in, word.origin,
		                   "leave %s out: the target is always the device's own",
		                   word.text);
	if (!strncmp(word.text, "-I", 2))
		return reader_fail(in, word.origin,
		                   "instead of -I, use `include_dirs` in a job file, or `headers`");

	char *allowed = compiler_flags_list(api);
	error_format(in->err, ERR_INVALID, "the option %.64s is not allowed; these are: %s",
	             word.text, allowed);
	free(allowed);
	return reader_locate(in, word.origin);
}

static bool takes_value(const struct compiler_flag *flag, const char *value, struct arena *arena)
{
	if (!flag->values || !value)
		return !flag->values && !value;
	/* fnmatch() recurses for each repetition, so a long value would overflow the stack. */
	return strlen(value) <= MAX_VALUE_BYTES &&
	       !fnmatch(arena_format(arena, "@(%s)", flag->values), value, FNM_EXTMATCH);
}

static bool add_option(const struct reader *in, struct word word, const struct compiler_flag *flag,
                       const char *value, struct kernel_spec *kernel)
{
	if (!takes_value(flag, value, in->arena))
		return reader_fail(in, word.origin, "%s takes %s", word.text,
		                   flag->values ? flag->values : "no value");
	kernel->options[kernel->n_options] = (struct compiler_option){
	        arena_format(in->arena, "%.*s%s%s", (int)strcspn(flag->spellings, " "),
	                     flag->spellings, value ? "=" : "", value ? value : ""),
	        flag->takers,
	};
	kernel->n_options += flag->takers != 0;
	return true;
}

static bool add_flag(const struct reader *in, struct word word, struct words *words,
                     struct kernel_spec *kernel)
{
	char *value = word.text;
	const char *name = strsep(&value, "=");
	const struct compiler_flag *flag = compiler_flag_find(language_api(kernel->language), name);

	if (!flag)
		return refuse(in, word, language_api(kernel->language));
	if (flag->values && !value)
		value = next_value(words);
	/* As in -Xptxas -v,-O2. */
	do {
		if (!add_option(in, word, flag, strsep(&value, ","), kernel))
			return false;
	} while (value);
	return true;
}

bool parse_options(const struct reader *in, const cJSON *json, struct kernel_spec *kernel)
{
	struct words words = {0};

	if (!json)
		return true;
	if (!split(in, json, &words))
		return false;

	size_t count = words.n_values;
	struct define *defines = ARENA_NEW(in->arena, struct define, kernel->n_defines + count);
	for (size_t i = 0; i < kernel->n_defines; i++)
		defines[i] = kernel->defines[i];
	kernel->defines = defines;
	kernel->options = ARENA_NEW(in->arena, struct compiler_option, count);
	while (words.next < words.end) {
		struct word word = *words.next++;

		if (!(strncmp(word.text, "-D", 2) != 0 ? add_flag : add_define)(in, word, &words,
		                                                                kernel))
			return false;
	}
	return true;
}
