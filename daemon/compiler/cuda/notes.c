#include "daemon/compiler/cuda/notes.h"

#include <stdlib.h>

#include "protocol/directives.h"

#define NOTE_START " __GPUD_NOTE("
#define NOTE_END ") __GPUD_NOTED()" /* no word, which the next one would join */

const char notes_prelude[] =
        "namespace __gpud {\n"
        "template <class> struct __note;\n"
        "template <__number... _N> struct __note<__list<_N...>> {\n"
        "__number __numbers[sizeof...(_N) + 1] = {_N...}; };\n"
        "}\n"
        "#define __GPUD_NOTE(_Index, _Space, ...) static _Space __attribute__((used)) "
        "::__gpud::__note<typename ::__gpud::__describe<void "
        "(*)(__VA_ARGS__)>::__type> " NOTE_PREFIX "##_Index = {}\n"
        "#define __GPUD_NOTED() ;\n";

/* Takes the declarations of this file, which are adjacent, from the `next` one on. */
static const char *add_to_file(struct arena *arena, const char *text, const struct header *header,
                               const struct declarations *declarations, size_t *next)
{
	struct bytes out = {0};
	size_t copied = 0;

	for (; *next < declarations->count && declarations->list[*next].header == header; ++*next) {
		const struct declaration *declaration = &declarations->list[*next];

		if (!declaration->types)
			continue;
		bytes_append(&out, text + copied, declaration->end - copied);
		bytes_printf(&out, NOTE_START "%zu, %s, %s" NOTE_END, *next,
		             declaration->is_kernel ? "" : "__device__", declaration->types);
		copied = declaration->end;
	}
	if (copied)
		text = code_surround(arena, out.data, text + copied, "");
	bytes_free(&out);
	return text;
}

struct kernel_spec notes_add(struct arena *arena, const struct kernel_spec *kernel,
                             const struct declarations *declarations)
{
	struct kernel_spec copy = *kernel;
	size_t next = 0;
	const char *code = add_to_file(arena, kernel->code.data, NULL, declarations, &next);

	copy.code = (struct span){code, strlen(code)};
	copy.headers = ARENA_NEW(arena, struct header, kernel->n_headers);
	for (size_t i = 0; i < kernel->n_headers; i++) {
		const struct header *header = &kernel->headers[i];

		copy.headers[i] =
		        (struct header){header->name, add_to_file(arena, header->text, header,
		                                                  declarations, &next)};
	}
	return copy;
}

/* nvcc quotes a line after its macros have been replaced. */
static const char *find_note(const char *line, const char *end, size_t *length)
{
	static const char *const marks[][2] = {{NOTE_START, NOTE_END}, {" static ", " = {} ;"}};

	for (size_t i = 0; i < ARRAY_LENGTH(marks); i++) {
		const char *stop = memmem(line, end - line, marks[i][1], strlen(marks[i][1]));
		const char *start = NULL;

		for (const char *at = line;
		     stop && (at = memmem(at, stop - at, marks[i][0], strlen(marks[i][0]))); at++)
			start = at;
		if (start &&
		    (!i || memmem(start, stop - start, NOTE_PREFIX, strlen(NOTE_PREFIX)))) {
			*length = (size_t)(stop - start) + strlen(marks[i][1]);
			return start;
		}
	}
	return NULL;
}

void notes_hide(struct bytes *log)
{
	struct bytes out = {0};
	size_t hidden = 0;

	for (const char *at = bytes_string(log), *end; *at; at = end) {
		size_t indent = strspn(at, " ");
		size_t length;

		end = at + strcspn(at, "\n");
		end += *end == '\n';
		/* The mark under a quoted line moves with its text. */
		if (at[indent] == '^' && indent > hidden)
			at += hidden;
		hidden = 0;
		for (const char *note; (note = find_note(at, end, &length)); at = note + length) {
			bytes_append(&out, at, (size_t)(note - at));
			hidden += length;
		}
		bytes_append(&out, at, (size_t)(end - at));
	}
	bytes_free(log);
	*log = out;
}

/* From `[24] = {4, 0, 0, 0, 0, 0, 0, 0, 5};`, which leaves out the zeros at its end. The last
 * number is only there because no array can be empty. */
static const char *read_numbers(struct arena *arena, const char *at)
{
	enum { MAX_NOTE_BYTES = 1 << 24 };
	char *rest;
	size_t size = strtoul(at + 1, &rest, 10);
	struct bytes probe = {0};

	rest += strcspn(rest, "{;");
	for (size_t i = 1; size <= MAX_NOTE_BYTES && i < size / sizeof(uint64_t); i++) {
		unsigned long long number = 0;

		for (int shift = 0; shift < 64 && (*rest == '{' || *rest == ','); shift += 8)
			number |= strtoull(rest + 1, &rest, 10) << shift;
		bytes_printf(&probe, "Ly%lluE", number);
	}
	const char *text = arena_string(arena, bytes_string(&probe));
	bytes_free(&probe);
	return text;
}

struct notes notes_read(struct arena *arena, const char *ptx,
                        const struct declarations *declarations)
{
	struct bytes found = {0};

	for (const char *at = ptx; (at = strstr(at, NOTE_PREFIX));) {
		size_t index = strtoul(at + strlen(NOTE_PREFIX), NULL, 10);
		const char *start = at;

		while (start > ptx && start[-1] != ' ')
			start--;
		at += strcspn(at, "[ \n");
		if (*at != '[' || index >= declarations->count)
			continue;
		struct note note = {arena_copy(arena, start, (size_t)(at - start)),
		                    &declarations->list[index], read_numbers(arena, at)};
		bytes_append(&found, &note, sizeof(note));
	}

	struct notes notes = {arena_copy(arena, found.data, found.size),
	                      found.size / sizeof(struct note)};
	bytes_free(&found);
	return notes;
}

const struct note *notes_find(struct arena *arena, const struct notes *notes, const char *kernel)
{
	/* How C++ mangles the name of a function's static variable. */
	const char *start = strncmp(kernel, "_Z", 2) != 0
	                            ? arena_format(arena, "_ZZ%zu%sE", strlen(kernel), kernel)
	                            : arena_format(arena, "_ZZ%sE", kernel + 2);

	for (size_t i = 0; i < notes->count; i++)
		if (!strncmp(notes->list[i].symbol, start, strlen(start)))
			return &notes->list[i];
	return NULL;
}
