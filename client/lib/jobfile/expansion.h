/* Works out which headers `#include MACRO` may mean. Only a compiler knows which branches it takes,
 * and so which definitions hold. So every combination of them is expanded, and each result comes
 * with the condition under which it is the right one.
 *
 * A condition tells the definitions of a macro apart by a second macro, its tag. The caller must
 * have each #define of a tagged macro also set the tag to the definition's number. */
#pragma once

#include "protocol/macros.h"

#define TAG_PREFIX "GPUD_WHICH_"

struct expansion {
	struct header_name name;
	const char *condition; /* for an #if */
	struct expansion *next;
};

struct expander {
	const struct macros *of_code;
	const struct macros *of_job; /* these cannot be redefined, so they need no tags */
	struct macros tagged;        /* has the name of each macro whose tag a condition reads */
};

/* `file` is the value of __FILE__. If there are too many combinations, the rest are left out. */
struct expansion *expand_header_name(struct expander *expander, const char *operands,
                                     const char *file);
