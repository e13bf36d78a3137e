#include "client/gpuctl/compiler_flags.h"

#include <ctype.h>
#include <stdio.h>

#include "protocol/compiler_options.h"

static bool inspects(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strcmp(argv[i], "inspect"))
			return true;
	return false;
}

/* Such as -rdc=true. The daemon refuses it with a list of the flags that it takes. */
static bool is_foreign(const char *word)
{
	static const char letters[] = {
#define OPTION(identifier, name, letter, value, meaning) letter,
#include "client/gpuctl/options.def"
#undef OPTION
	};

	return word[0] == '-' && isalpha((unsigned char)word[1]) && word[2] &&
	       !memchr(letters, word[1], sizeof(letters));
}

/* Of the flag that starts with this word, or 0 if it is none. */
static int count_words(const char *word)
{
	size_t length = strcspn(word, "=");
	char name[64];

	if (length == strlen("-arch") && !strncmp(word, "-arch", length))
		return 1 + !word[length];
	snprintf(name, sizeof(name), "%.*s", (int)length, word);
	const struct compiler_flag *flag =
	        compiler_flag_find(API_CUDA, name) ?: compiler_flag_find(API_VULKAN, name);
	if (!strcmp(word, "-gencode") || !strcmp(word, "-Xcompiler"))
		return 2;
	return flag ? 1 + (flag->values && !word[length]) : is_foreign(word);
}

int compiler_flags_take(int argc, char **argv, struct bytes *flags)
{
	bool takes_flags = inspects(argc, argv);
	int left = 1;

	for (int i = 1, count; i < argc; i += MAX(count, 1)) {
		takes_flags &= strcmp(argv[i], "--") != 0;
		count = takes_flags ? MIN(count_words(argv[i]), argc - i) : 0;
		bytes_append(flags, &argv[i], count * sizeof(*argv));
		if (!count)
			argv[left++] = argv[i];
	}
	argv[left] = NULL;
	return left;
}
