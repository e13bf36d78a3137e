/* What makes a job quicker the next time: its description here, and its handles in the daemon.
 * Those that were used longest ago give way. Call these with the connection's lock. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/description.h"

struct entry {
	struct description *description; /* or else it is a handle */
	char name[sizeof("libgpud 18446744073709551615")];
	struct question question; /* that makes the handle */
	uint64_t code;            /* the number of the last code that it rests on, or 0 */
	size_t size;
	struct entry *prev, *next;
	UT_hash_handle hh;
	char key[];
};

/* A zeroed one is empty. */
struct cache {
	struct connection *connection;
	struct entry *by_key;
	struct entry *by_use; /* the latest comes first */
	size_t size;
	uint64_t last_name;
};

/* The first byte of a key. */
enum entry_kind { ENTRY_TEXT, ENTRY_LAUNCH, ENTRY_CODE, ENTRY_JOB };

/* An entry lasts until the lock is let go, or another is added. */
struct entry *cache_find(struct cache *cache, struct span key);
/* Gives it a name. `size` is about what it takes, here or in the daemon. */
struct entry *cache_add(struct cache *cache, struct span key, uint64_t code, size_t size);
void cache_forget_code(struct cache *cache, uint64_t code);
void cache_free(struct cache *cache);
