/* Edits the preprocessor's directives in CUDA C++ or GLSL. Conditions are not evaluated here: an
 * edit in a branch that the compiler skips has no effect. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"

/* The code without a byte-order mark, and with LF for each line end. The rest expects that. */
const char *code_tidy(struct arena *arena, const char *code);
/* Joins the three, many times as fast as arena_format() would. */
const char *code_surround(struct arena *arena, const char *before, const char *code,
                          const char *after);

/* Gets a directive without its #, on one line, with one space for each run of spaces and comments:
 * `define N 4`. Returns another in that form, or plain code after a space, or NULL to keep it. */
typedef const char *directive_editor(void *context, const char *directive);

/* Every line keeps its number. Returns `code` itself if nothing was edited. */
const char *directives_edit(struct arena *arena, const char *code, directive_editor *edit,
                            void *context);
/* The same, and while the editor runs, `*number` is the number of its directive's line. */
const char *directives_edit_with_lines(struct arena *arena, const char *code,
                                       directive_editor *edit, void *context, size_t *number);

/* Has `#pragma once` define the macro instead. */
const char *directives_define_once(struct arena *arena, const char *code, const char *macro);
/* The same for a header, which is then skipped wherever that macro is defined. */
const char *directives_guard_once(struct arena *arena, const char *code, const char *macro);

/* What follows the keyword, or NULL if the directive has another. */
const char *directive_operands(const char *directive, const char *keyword);
/* The same for #if and #elif. */
const char *directive_condition(const char *directive);

enum include_kind { INCLUDE_PLAIN, INCLUDE_NEXT, INCLUDE_IMPORT };

/* The same for #include, #include_next and #import. */
const char *directive_inclusion(const char *directive, enum include_kind *kind);

struct header_name {
	const char *text; /* as written, without its quotes or brackets */
	bool is_quoted;
	bool is_next; /* the search starts after the folder in which the includer was found */
};

/* Reads "x.h" or <x.h>, and returns what follows, or NULL if there is neither. */
const char *header_name_read(struct arena *arena, const char *text, struct header_name *name);
/* What `name` means in the folder of the header `includer`, without dots. NULL if it leads out. */
const char *header_name_beside(struct arena *arena, const char *includer, const char *name);

/* Of the name or number that starts here; 0 if none does. */
size_t word_length(const char *at);
/* The same for any token of a directive. Operators other than ## count a character at a time. */
size_t token_length(const char *at);
/* The next name or number in a directive, outside its literals. Empty at the end. */
struct span word_find(const char *text);
bool word_is(struct span word, const char *name);
const char *word_end(struct span word);
bool words_include(const char *text, const char *name);
