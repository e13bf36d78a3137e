/* Text as people save it, and numbers in it whatever the program's locale. */
#pragma once

#include <locale.h>

#include "base/bytes.h"
#include "base/error.h"

/* Turns UTF-16 that starts with a byte-order mark into UTF-8, and leaves any other text alone.
 * After a failure the text holds what came before the damage. */
bool text_to_utf8(struct bytes *text, struct error *err);

/* For this thread alone. Elsewhere strtod() and printf() may take a comma for the point. */
static inline locale_t c_locale_enter(void)
{
	return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static inline void c_locale_leave(locale_t callers)
{
	freelocale(uselocale(callers));
}
