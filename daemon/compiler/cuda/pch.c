#include "daemon/compiler/cuda/pch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/compiler/cuda/standard.h"
#include "daemon/compiler/cuda/tool.h"
#include "daemon/compiler/source.h"

/* For all files together, and so for each. CUB takes 190 MB, and CuTe 290 MB. */
#define MAX_BYTES GIB
#define MIN_HEAP_BYTES (256 * MIB)

#define STOP "\n#pragma nv_hdrstop"
#define PAST_STOP "__GPUD_PAST_STOP"
#define READ_EARLY "gpud_read_early"

enum { MAX_PCHS = 8, MAX_UNUSED = 2 };

struct pch {
	XXH128_hash_t key;
	uint64_t opening; /* a hash of the opening lines alone */
	enum { PCH_NONE, PCH_WANTED, PCH_MADE, PCH_USED, PCH_IMPOSSIBLE } state;
	uint64_t size;
	uint64_t asked_at;
};

static struct pch pchs[MAX_PCHS];

/* A walk over the code's directives, to the last one that leads to a library's header. */
struct walk {
	struct compilation *compilation;
	const char *includer;
	size_t *reached_by; /* for each of the kernel's headers: a directive's number, or 0 */
	struct bytes queue; /* of the headers whose own lines are yet to be followed */
	size_t number;      /* of the code's directive, from 1 */
	int depth;          /* in conditions */
	bool is_heavy;      /* since the last stop */
	bool is_renumbered;
	size_t stop; /* the directive after which to save, or 0 */
};

size_t pch_heap_bytes(void)
{
	struct rlimit memory = {0};

	getrlimit(RLIMIT_DATA, &memory);
	return memory.rlim_cur / 8 < MIN_HEAP_BYTES ? 0 : MIN(memory.rlim_cur / 8, MAX_BYTES);
}

static const char *follow_include(void *context, const char *directive)
{
	struct walk *walk = context;
	struct compilation *compilation = walk->compilation;
	const char *operands = directive_operands(directive, "include");
	struct header_name name;

	if (!operands || !header_name_read(&compilation->arena, operands, &name))
		return NULL;
	walk->is_heavy |= header_is_of_library(name.text);

	const struct header *header = source_find_header(
	        &(struct source_file){compilation, .name = walk->includer}, name);
	if (!header || header_is_of_library(header->name))
		return NULL;

	size_t index = (size_t)(header - compilation->request.kernel.headers);
	if (!walk->reached_by[index]) {
		walk->reached_by[index] = walk->number;
		bytes_append(&walk->queue, &index, sizeof(index));
	}
	return NULL;
}

static const char *find_stop(void *context, const char *directive)
{
	struct walk *walk = context;

	walk->number++;
	walk->includer = "";
	follow_include(walk, directive);
	while (walk->queue.size) {
		size_t index;

		walk->queue.size -= sizeof(index);
		memcpy(&index, walk->queue.data + walk->queue.size, sizeof(index));

		const struct header *header = &walk->compilation->request.kernel.headers[index];
		walk->includer = header->name;
		directives_edit(&walk->compilation->arena, header->text, follow_include, walk);
	}
	walk->depth += !strncmp(directive, "if", strlen("if")) -
	               (directive_operands(directive, "endif") != NULL);
	walk->is_renumbered |=
	        directive_operands(directive, "line") || (*directive >= '0' && *directive <= '9');
	if (walk->is_heavy && !walk->depth && !walk->is_renumbered) {
		walk->stop = walk->number;
		walk->is_heavy = false;
	}
	return NULL;
}

static const char *mark_stop(void *context, const char *directive)
{
	struct walk *walk = context;

	return ++walk->number == walk->stop
	               ? arena_format(&walk->compilation->arena, "%s" STOP, directive)
	               : NULL;
}

/* Sets `opening` to the lines before the stop. */
static const char *insert_stop(struct walk *walk, const char *code, struct span *opening)
{
	struct arena *arena = &walk->compilation->arena;
	size_t line = 2;

	walk->number = 0;
	code = directives_edit(arena, code, mark_stop, walk);
	const char *stop = strstr(code, STOP);
	*opening = (struct span){code, (size_t)(stop - code)};
	for (const char *at = code; at < stop; at++)
		line += *at == '\n';
	return arena_format(arena, "%.*s" STOP "\n#define " PAST_STOP "\n#line %zu%s",
	                    (int)opening->size, code, line, stop + strlen(STOP));
}

/* The kernel's own headers follow the prelude, in their order. */
static bool is_late(const struct walk *walk, size_t index)
{
	size_t own = index - 1;

	return own < walk->compilation->request.kernel.n_headers &&
	       walk->reached_by[own] > walk->stop;
}

static void append_hash(struct bytes *parts, const char *text, size_t size)
{
	XXH128_hash_t hash = XXH3_128bits(text, size);

	bytes_append(parts, &hash, sizeof(hash));
}

static XXH128_hash_t make_key(const struct walk *walk, const struct nvrtc_input *input,
                              struct span opening)
{
	const char *const *options = (const char *const *)input->options.data;
	struct bytes parts = {0};
	struct stat folder;

	append_hash(&parts, opening.data, opening.size);
	for (size_t i = 0; i < input->options.size / sizeof(*options); i++) {
		append_hash(&parts, options[i], strlen(options[i]));
		/* An upgrade of the toolkit renews its folders of headers. */
		if (!strncmp(options[i], "-I", 2) && !stat(options[i] + 2, &folder))
			bytes_append(&parts, &folder.st_ctim, sizeof(folder.st_ctim));
	}
	for (size_t i = 0; i < input->n_headers; i++) {
		const struct header *header = &input->headers[i];

		append_hash(&parts, header->name, strlen(header->name));
		if (!is_late(walk, i))
			append_hash(&parts, header->text, strlen(header->text));
	}
	XXH128_hash_t key = XXH3_128bits(parts.data, parts.size);
	bytes_free(&parts);
	return key;
}

static const struct header *guard_late_headers(const struct walk *walk,
                                               const struct nvrtc_input *input)
{
	struct arena *arena = &walk->compilation->arena;
	struct header *headers =
	        arena_copy(arena, input->headers, input->n_headers * sizeof(*headers));

	for (size_t i = 0; i < input->n_headers; i++)
		if (is_late(walk, i))
			headers[i].text = arena_format(arena,
			                               "%s\n\n#ifndef " PAST_STOP
			                               "\n#error " READ_EARLY "\n#endif\n",
			                               headers[i].text);
	return headers;
}

static const char *path_of(struct compilation *compilation, const struct pch *pch)
{
	return tool_path(compilation,
	                 arena_format(&compilation->arena, "%016" PRIx64 "%016" PRIx64 ".pch",
	                              pch->key.high64, pch->key.low64));
}

static void remove_file(struct compilation *compilation, struct pch *pch)
{
	unlink(path_of(compilation, pch));
	pch->size = 0;
	pch->state = PCH_WANTED;
}

static struct pch *oldest(bool with_file)
{
	struct pch *found = NULL;

	for (struct pch *pch = pchs; pch < pchs + MAX_PCHS; pch++)
		if ((pch->size || !with_file) && (!found || pch->asked_at < found->asked_at))
			found = pch;
	return found;
}

static uint64_t total_size(void)
{
	uint64_t size = 0;

	for (size_t i = 0; i < MAX_PCHS; i++)
		size += pchs[i].size;
	return size;
}

/* Saving costs time, which a sweep over `defines` never gets back. So where the same opening lines
 * keep coming with a new key, a key must come twice. */
static struct pch *choose(struct compilation *compilation, XXH128_hash_t key, uint64_t opening)
{
	static uint64_t clock;
	size_t n_unused = 0;

	for (struct pch *pch = pchs; pch < pchs + MAX_PCHS; pch++) {
		if (pch->state != PCH_NONE && XXH128_isEqual(pch->key, key)) {
			pch->asked_at = ++clock;
			return pch->state == PCH_IMPOSSIBLE ? NULL : pch;
		}
		n_unused += pch->opening == opening && pch->state != PCH_USED;
	}

	struct pch *pch = oldest(false);
	remove_file(compilation, pch);
	*pch = (struct pch){key, opening, PCH_WANTED, .asked_at = ++clock};
	return n_unused < MAX_UNUSED ? pch : NULL;
}

/* NVRTC also maps a scratch file, and would crash if the disk filled up under it. */
static bool has_room(const char *folder)
{
	struct statvfs disk;

	return !statvfs(folder, &disk) && (uint64_t)disk.f_bavail * disk.f_frsize >= MAX_BYTES;
}

struct pch *pch_begin(struct compilation *compilation, struct nvrtc_input *input,
                      bool (*can_precompile)(void))
{
	struct arena *arena = &compilation->arena;
	size_t n_headers = compilation->request.kernel.n_headers;
	struct walk walk = {compilation, .reached_by = ARENA_NEW(arena, size_t, n_headers)};
	struct span opening;

	if (strstr(input->code, "hdrstop"))
		return NULL;
	directives_edit(arena, input->code, find_stop, &walk);
	bytes_free(&walk.queue);
	if (!walk.stop || !has_room(compilation->folder) || !can_precompile())
		return NULL;

	const char *code = insert_stop(&walk, input->code, &opening);
	struct pch *pch = choose(compilation, make_key(&walk, input, opening),
	                         XXH3_64bits(opening.data, opening.size));
	if (!pch)
		return NULL;
	input->code = code;
	input->headers = guard_late_headers(&walk, input);
	tool_add(&input->options, arena_format(arena, "--%s-pch=%s", pch->size ? "use" : "create",
	                                       path_of(compilation, pch)));
	/* They would slow down the first compile, and spare the next ones nothing. */
	tool_add(&input->options, "--instantiate-templates-in-pch=false");
	tool_add(&input->options, "--pch-messages=false");
	/* That the #line keeps NVRTC from saving any more, which is as it should be. */
	tool_add(&input->options, "--diag-suppress=20283");
	return pch;
}

bool pch_end(struct compilation *compilation, struct pch *pch, bool has_compiled)
{
	const char *log = bytes_string(&compilation->log);
	bool is_blamed =
	        strstr(log, "precompiled header") || strstr(log, "PCH") || strstr(log, READ_EARLY);
	struct stat file;

	if (is_blamed || stat(path_of(compilation, pch), &file)) {
		/* A file that was lost, or that a mistake prevented, can be made again. */
		bool is_hopeless = !pch->size && (is_blamed || has_compiled);

		remove_file(compilation, pch);
		pch->state = is_hopeless ? PCH_IMPOSSIBLE : PCH_WANTED;
		return has_compiled || !is_blamed;
	}
	pch->state = pch->size ? PCH_USED : PCH_MADE;
	pch->size = (uint64_t)file.st_size;
	while (total_size() > MAX_BYTES)
		remove_file(compilation, oldest(true));
	compilation->has_precompiled = true;
	return true;
}
