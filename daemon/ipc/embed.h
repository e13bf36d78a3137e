#pragma once

/* EMBED_TEXT(name, EMBEDDED("a") EMBEDDED("b")) defines `name` as the text of those files of the
 * source tree. The Makefile must make the object depend on them. */
#define EMBEDDED(path) ".incbin \"" SOURCE_DIR "/" path "\"\n"
#define EMBED_TEXT(name, files)                                                     \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection"); \
	extern const char(name)[]
