/* Lists a kernel's macros, and answers `__has_include` before a compiler sees it. A wrapper is
 * `__has_include` itself, another name for a wrapper, or a macro that passes its only parameter to
 * one. A question can be answered if a header's name follows the wrapper, written out. */
#pragma once

#include "protocol/directives.h"

#define HAS_INCLUDE_REFUSAL                                       \
	"gpud cannot follow a macro in or around __has_include; " \
	"write the header's name out in the #if"

struct macro {
	const char *name;
	const char *parameters; /* without the parentheses; NULL if it has none of those */
	const char *body;
	size_t number;          /* among the different definitions of its name, from 1 */
	struct macro *namesake; /* the one numbered before it */
	struct macro *next;
	struct macro *next_wrapper;
};

/* What a kernel's texts define, in any branch. Starts with only `arena` set. */
struct macros {
	struct arena *arena;
	struct macro *all;
	struct macro *wrappers;
	struct macro_key *keys;
};

/* The macro that a #define makes, or NULL for any other directive. Repeating one adds nothing. */
const struct macro *macros_add(struct macros *macros, const char *directive);
void macros_collect(struct macros *macros, const char *code);
/* The latest definition, or NULL. */
const struct macro *macros_find(const struct macros *macros, struct span name);
/* Call it once all texts are collected. */
void macros_find_wrappers(struct macros *macros);
/* Whether any macro has the name in its body. */
bool macros_use(const struct macros *macros, const char *name);

enum header_presence { HEADER_UNKNOWN, HEADER_PRESENT, HEADER_ABSENT, HEADER_REFUSED };

/* `macro` is the one whose body asks, or NULL in a condition. The name's text is NULL if the
 * question does not have it written out. */
typedef enum header_presence header_finder(void *context, const char *macro,
                                           struct header_name name);

/* An editor's part. Where `find` knows the answer, the name gives way to one for which every
 * compiler has that answer. A question that it refuses fails if a compiler comes to evaluate it. */
const char *macros_settle_has_include(const struct macros *macros, const char *directive,
                                      header_finder *find, void *context);
