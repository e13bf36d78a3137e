#include "daemon/children/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/children/supervisor.h"
#include "daemon/ipc/toolkit.h"
#include "daemon/loop/log.h"

/* Also matches a write that was cut short. Nothing else in the folder is ever removed. */
#define ENTRY_PATTERN "[0-9]*-*.program*"

enum { TRIMS_PER_FILLING = 16 };

void disk_cache_init(struct disk_cache *cache, const char *folder, uint64_t max_bytes)
{
	*cache = (struct disk_cache){folder, max_bytes, max_bytes};
}

static void append_identity(struct bytes *identity, char *path)
{
	struct stat file;

	if (path && !stat(path, &file))
		bytes_printf(identity, "%jd %jd.%ld;", (intmax_t)file.st_size,
		             (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
	free(path);
}

/* The name covers the compilers' files too, so an upgrade starts afresh. */
static char *entry_path(const struct disk_cache *cache, const struct program_key *key)
{
	struct bytes identity = {0};
	struct error ignored;

	bytes_append(&identity, &key->request, sizeof(key->request));
	append_identity(&identity, supervisor_program_path("gpud-compiler"));
	append_identity(&identity, toolkit_find(TOOLKIT_NVRTC, &ignored));
	append_identity(&identity, toolkit_find("bin/nvcc", &ignored));
	XXH128_hash_t hash = XXH3_128bits(identity.data, identity.size);
	bytes_free(&identity);
	return string_format("%s/%" PRIu64 "-%016" PRIx64 "%016" PRIx64 ".program", cache->folder,
	                     key->uid, hash.high64, hash.low64);
}

static uint64_t checksum(const struct program_key *key, struct span program)
{
	return XXH3_64bits_withSeed(program.data, program.size, key->request.low64 ^ key->uid);
}

bool disk_cache_read(const struct disk_cache *cache, const struct program_key *key,
                     struct bytes *program)
{
	char *path = entry_path(cache, key);
	struct error err;
	uint64_t stored;
	bool found =
	        file_read(path, cache->max_bytes, program, &err) && program->size > sizeof(stored);

	if (found) {
		program->size -= sizeof(stored);
		memcpy(&stored, program->data + program->size, sizeof(stored));
		found = stored == checksum(key, bytes_span(program));
	}
	if (found)
		utimensat(AT_FDCWD, path, NULL, 0); /* trimming goes by this time */
	else
		bytes_free(program);
	free(path);
	return found;
}

struct entry {
	char *name;
	uint64_t size;
	uint64_t used_at;
};

static int newest_first(const void *a, const void *b)
{
	uint64_t a_time = ((const struct entry *)a)->used_at;
	uint64_t b_time = ((const struct entry *)b)->used_at;

	return (a_time < b_time) - (a_time > b_time);
}

static void list_entries(DIR *folder, struct bytes *entries)
{
	for (const struct dirent *item; (item = readdir(folder));) {
		struct stat file;

		if (fnmatch(ENTRY_PATTERN, item->d_name, 0) ||
		    fstatat(dirfd(folder), item->d_name, &file, AT_SYMLINK_NOFOLLOW))
			continue;
		struct entry entry = {string_copy(item->d_name), file.st_size,
		                      file.st_mtim.tv_sec * NS_PER_S + file.st_mtim.tv_nsec};
		bytes_append(entries, &entry, sizeof(entry));
	}
}

/* Leaves room for what will be written before the next trim. */
static void trim(const struct disk_cache *cache)
{
	DIR *folder = opendir(cache->folder);
	struct bytes listed = {0};
	uint64_t total = cache->max_bytes / TRIMS_PER_FILLING;

	if (!folder)
		return;
	bytes_reserve(&listed, 0);
	list_entries(folder, &listed);
	struct entry *entries = (struct entry *)listed.data;
	size_t count = listed.size / sizeof(*entries);
	qsort(entries, count, sizeof(*entries), newest_first);
	for (size_t i = 0; i < count; i++) {
		total += entries[i].size;
		if (total > cache->max_bytes)
			unlinkat(dirfd(folder), entries[i].name, 0);
		free(entries[i].name);
	}
	bytes_free(&listed);
	closedir(folder);
}

void disk_cache_write(struct disk_cache *cache, const struct program_key *key, struct span program)
{
	char *path = entry_path(cache, key);
	char *draft = string_format("%s.XXXXXX", path);
	uint64_t sum = checksum(key, program);
	int fd = file_make_folders(cache->folder, 0700) ? mkostemp(draft, O_CLOEXEC) : -1;

	if (fd < 0 || !file_write_at(fd, program, 0) ||
	    !file_write_at(fd, (struct span){&sum, sizeof(sum)}, program.size) ||
	    rename(draft, path)) {
		log_event("cannot write to the compile cache in %s: %m", cache->folder);
		unlink(draft);
	}
	close(fd);
	free(draft);
	free(path);

	if (atomic_fetch_add(&cache->written_since_trim, program.size) + program.size >
	    cache->max_bytes / TRIMS_PER_FILLING) {
		cache->written_since_trim = 0;
		trim(cache);
	}
}
