#pragma once

/* Defines `name` as the text of a file in the source tree.
 * The Makefile must make the object depend on that file. */
#define EMBED_TEXT(name, path)                                                     \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" SOURCE_DIR "/" path \
	        "\"\n.byte 0\n.popsection");                                       \
	extern const char(name)[]
