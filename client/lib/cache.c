#include "client/lib/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Each call looks up its job's text, and uthash's own function took a twelfth of a small one. */
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))

/* The latest few stay whatever their size, since one job needs them together. */
#define MAX_BYTES (64 * MIB)
enum { MAX_ENTRIES = 1024, MIN_ENTRIES = 4 };

struct entry *cache_find(struct cache *cache, struct span key)
{
	struct entry *entry;

	HASH_FIND(hh, cache->by_key, key.data, key.size, entry);
	if (entry && entry != cache->by_use) {
		DL_DELETE(cache->by_use, entry);
		DL_PREPEND(cache->by_use, entry);
	}
	return entry;
}

static void drop(struct cache *cache, struct entry *entry)
{
	const struct gpud_reply *reply = entry->question.reply;

	if (entry->question.id && !(reply && reply->has_failed))
		connection_tell(cache->connection, "forget",
		                connection_params("name", entry->name));
	connection_forget(cache->connection, &entry->question);
	description_release(entry->description);
	HASH_DEL(cache->by_key, entry);
	DL_DELETE(cache->by_use, entry);
	cache->size -= entry->size;
	free(entry);
}

struct entry *cache_add(struct cache *cache, struct span key, uint64_t code, size_t size)
{
	struct entry *entry = allocate(sizeof(*entry) + key.size);

	snprintf(entry->name, sizeof(entry->name), "libgpud %" PRIu64, ++cache->last_name);
	entry->code = code;
	entry->size = size + key.size;
	memcpy(entry->key, key.data, key.size);
	cache->size += entry->size;
	while (HASH_COUNT(cache->by_key) >= (cache->size > MAX_BYTES ? MIN_ENTRIES : MAX_ENTRIES))
		drop(cache, cache->by_use->prev);
	HASH_ADD_KEYPTR(hh, cache->by_key, entry->key, key.size, entry);
	DL_PREPEND(cache->by_use, entry);
	return entry;
}

void cache_forget_code(struct cache *cache, uint64_t code)
{
	struct entry *entry;
	struct entry *next;

	DL_FOREACH_SAFE (cache->by_use, entry, next)
		if (entry->code == code)
			drop(cache, entry);
}

void cache_free(struct cache *cache)
{
	while (cache->by_use)
		drop(cache, cache->by_use);
}
