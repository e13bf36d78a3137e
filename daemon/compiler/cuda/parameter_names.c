#include "daemon/compiler/cuda/parameter_names.h"

#include <stdio.h>

#include "protocol/directives.h"

#define SPACE " \t\r\n"

/* Where the parameters of a kernel with this name start, if there is exactly one. */
static const char *find_declaration(const char *source, const char *name, size_t length)
{
	const char *found = NULL;

	for (const char *at = source; (at = strstr(at, "__global__"));) {
		const char *end = at + strcspn(at, "{;");

		for (; at < end; at += MAX(word_length(at), 1)) {
			if (*end != '{' || word_length(at) != length ||
			    strncmp(at, name, length) != 0)
				continue;
			const char *after = at + length + strspn(at + length, SPACE);
			if (*after == '(' && found)
				return NULL;
			if (*after == '(')
				found = after + 1;
		}
	}
	return found;
}

static const char *skip_comment(const char *at)
{
	if (!strncmp(at, "//", 2))
		return at + strcspn(at, "\n");
	const char *end = strncmp(at, "/*", 2) != 0 ? NULL : strstr(at + 2, "*/");
	return end ? end + 2 : at;
}

/* Takes the last word of one declaration, unless that is its only one. Returns where it ends. */
static const char *read_name(const char *at, struct parameter *parameter)
{
	bool has_type = false;
	bool in_default = false;

	for (int depth = 0; *(at = skip_comment(at)); at += MAX(word_length(at), 1)) {
		depth += (strchr("(<[", *at) != NULL) - (strchr(")>]", *at) != NULL);
		if (depth < 0 || (!depth && *at == ','))
			break;
		in_default |= *at == '=';
		if (depth || in_default || !word_length(at) || !strncmp(at, "__restrict", 10))
			continue;
		if (has_type)
			snprintf(parameter->name, sizeof(parameter->name), "%.*s",
			         (int)word_length(at), at);
		has_type |= strncmp(at, "const", word_length(at)) != 0;
	}
	return at;
}

void find_parameter_names(const char *source, const char *entry, struct parameter *parameters,
                          size_t count)
{
	while (!strncmp(entry + word_length(entry), "::", 2))
		entry += word_length(entry) + 2;

	const char *at = find_declaration(source, entry, word_length(entry));
	for (size_t i = 0; at && i < count; i++) {
		at = read_name(at, &parameters[i]);
		at = *at == (i + 1 < count ? ',' : ')') ? at + 1 : NULL;
	}
	for (size_t i = 0; !at && i < count; i++)
		parameters[i].name[0] = '\0';
}
