/* Users' text, kept as text. */
#pragma once

#include "protocol/bytes.h"

/* The length of the character at `text`, or 0 if it is not valid UTF-8. */
size_t utf8_length(const char *text, const char *end);

/* Appends text that is safe for a terminal or a log: control characters and stray bytes are
 * shown as escapes such as \x1b, except those listed in `keep`. */
void utf8_append_printable(struct bytes *out, const char *text, const char *keep);
