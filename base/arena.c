#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#endif

enum { BLOCK_SIZE = 8000 };

struct arena_block {
	struct arena_block *next;
	max_align_t data[];
};

/* Most arenas use a small part of their one block, so that is zeroed piece by piece. */
static void *add_block(struct arena *arena, size_t size, bool is_zeroed)
{
	struct arena_block *block = is_zeroed ? allocate(sizeof(*block) + size)
	                                      : reallocate(NULL, sizeof(*block) + size);

	block->next = arena->blocks;
	arena->blocks = block;
	arena->size += size;
	return block->data;
}

void *arena_allocate(struct arena *arena, size_t size)
{
#ifdef HAS_ADDRESS_SANITIZER
	/* It sees an overrun only at the end of a block. */
	return add_block(arena, size, true);
#endif
	size = roundup(MAX(size, 1), alignof(max_align_t));
	if (size > arena->room) {
		/* A block of its own leaves the current one in use. */
		if (size > BLOCK_SIZE / 4)
			return add_block(arena, size, true);
		arena->next = add_block(arena, BLOCK_SIZE, false);
		arena->room = BLOCK_SIZE;
	}
	void *memory = arena->next;
	arena->next += size;
	arena->room -= size;
	return memset(memory, 0, size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_allocate(arena, size + 1);

	return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, const char *string)
{
	return arena_copy(arena, string, strlen(string));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);

	char *string = arena_allocate(arena, size);
	va_start(arguments, format);
	vsnprintf(string, size, format, arguments);
	va_end(arguments);
	return string;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){0};
}
