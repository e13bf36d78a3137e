/* How an inspection learns every type from one compile. A probe (probe.h) needs its kernel's name
 * beforehand, but only the compiler knows which templates a program uses. So each kernel's body
 * gets a note: a static array of the numbers that a probe's name would hold. Each variable is
 * followed by one too. Notes add no instruction, and are read from the PTX. */
#pragma once

#include "daemon/compiler/cuda/declarations.h"
#include "daemon/compiler/cuda/probe.h"

#define NOTE_PREFIX PROBE_PREFIX "_note_"

struct note {
	const char *symbol; /* mangled, and so it holds its kernel's */
	const struct declaration *declaration;
	const char *probe; /* the numbers, spelt as a probe's name has them */
};

struct notes {
	const struct note *list;
	size_t count;
};

/* What the prelude needs for notes. */
extern const char notes_prelude[];

/* A copy of the kernel whose code and headers have notes. Every line keeps its number. */
struct kernel_spec notes_add(struct arena *arena, const struct kernel_spec *kernel,
                             const struct declarations *declarations);
/* Takes them out of the lines that a log quotes. */
void notes_hide(struct bytes *log);

struct notes notes_read(struct arena *arena, const char *ptx,
                        const struct declarations *declarations);
/* NULL if the kernel with this symbol has none. */
const struct note *notes_find(struct arena *arena, const struct notes *notes, const char *kernel);
