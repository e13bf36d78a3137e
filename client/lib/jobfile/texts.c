#include "client/lib/jobfile/texts.h"

#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <utlist.h>

#define uthash_malloc(size) arena_allocate(texts->in->arena, size)
#define uthash_free(memory, size)
#include <uthash.h>

#include "base/file.h"
#include "protocol/limits.h"

#define SOURCE_CODE_NAMES                                                                  \
	"*.@(h|hh|hpp|hxx|h++|c|cc|cpp|cxx|c++|cu|cuh|inc|inl|ipp|tcc|tpp|def|glsl|glslh|" \
	"glslinc|comp|vert|frag|hlsl|hlsli|fxh)"

/* Leads the name of a header that no search through `include_dirs` finds. Without it, a "time.h"
 * beside the source would take the place of <time.h>. */
#define HIDDEN "_/"

struct entry {
	void *value;
	UT_hash_handle hh;
};

/* A regular file, by one of the ways to it. */
struct place {
	const char *folder; /* without links */
	const char *path;   /* in that folder; it may be a link itself */
	const char *target; /* without links */
	const char *inode;  /* with its device */
};

static const struct entry *look_up(const struct entry *table, const char *key)
{
	const struct entry *entry;

	HASH_FIND_STR(table, key, entry);
	return entry;
}

static void *value_of(const struct entry *table, const char *key)
{
	const struct entry *entry = look_up(table, key);

	return entry ? entry->value : NULL;
}

static void enter(const struct texts *texts, struct entry **table, const char *key, void *value)
{
	struct entry *entry = ARENA_NEW(texts->in->arena, struct entry, 1);

	entry->value = value;
	HASH_ADD_KEYPTR(hh, *table, key, strlen(key), entry);
}

static const char *real_path(struct arena *arena, const char *path)
{
	char *resolved = realpath(path, NULL);
	const char *copy = resolved ? arena_string(arena, resolved) : NULL;

	free(resolved);
	return copy;
}

static const char *join(struct arena *arena, const char *folder, const char *name)
{
	return arena_format(arena, "%s/%s", strcmp(folder, "/") != 0 ? folder : "", name);
}

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static struct place *examine(struct arena *arena, const char *path)
{
	struct place place;
	struct stat file;

	if (stat(path, &file) || !S_ISREG(file.st_mode))
		return NULL;
	place.folder = real_path(arena, dirname(arena_string(arena, path)));
	place.target = real_path(arena, path);
	if (!place.folder || !place.target)
		return NULL;
	place.path = join(arena, place.folder, last_part(path));
	place.inode =
	        arena_format(arena, "%ju %ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
	return arena_copy(arena, &place, sizeof(place));
}

/* Each path is examined once, so that all passes over the texts see the same files. */
static const struct place *find_at(struct texts *texts, const char *path)
{
	if (!look_up(texts->by_path, path))
		enter(texts, &texts->by_path, path, examine(texts->in->arena, path));
	return value_of(texts->by_path, path);
}

static const struct place *find_file(struct texts *texts, const struct text *includer,
                                     struct header_name name, size_t *next_dir)
{
	struct arena *arena = texts->in->arena;
	bool continues = name.is_next && includer != texts->all;
	const struct place *place = NULL;

	*next_dir = 0;
	if (*name.text == '/')
		return find_at(texts, name.text);
	if (name.is_quoted && !continues && includer->folder)
		place = find_at(texts, join(arena, includer->folder, name.text));
	for (size_t i = continues ? includer->next_dir : 0; !place && i < texts->n_include_dirs;
	     i++) {
		place = find_at(texts, join(arena, texts->roots[i], name.text));
		*next_dir = i + 1;
	}
	return place;
}

/* The rest of the path, or NULL if it lies elsewhere. */
static const char *path_below(const char *root, const char *path)
{
	size_t length = strlen(root) - !strcmp(root, "/");

	return !strncmp(path, root, length) && path[length] == '/' ? path + length + 1 : NULL;
}

/* The shortest rest of the path below one of the first `count` roots, or NULL. */
static const char *below_roots(const struct texts *texts, size_t count, const char *path)
{
	const char *shortest = NULL;

	for (size_t i = 0; i < count; i++) {
		const char *rest = path_below(texts->roots[i], path);

		if (rest && (!shortest || rest > shortest))
			shortest = rest;
	}
	return shortest;
}

/* The one rule for what leaves the client. A compiler's log quotes the lines that it stumbles
 * over, so code that includes ~/.ssh/id_rsa must not get it. Both a link and its target are put
 * to it. */
static bool may_send(const struct texts *texts, const char *path)
{
	return below_roots(texts, texts->n_roots, path) ||
	       !fnmatch(SOURCE_CODE_NAMES, last_part(path), FNM_EXTMATCH | FNM_CASEFOLD);
}

struct text *texts_named(const struct texts *texts, const char *name)
{
	return name ? value_of(texts->by_name, name) : NULL;
}

static struct text *given_as(const struct texts *texts, const char *name)
{
	struct text *text = texts_named(texts, name);

	return text && text->is_given ? text : NULL;
}

/* The job's own headers come before any file. */
static struct text *find_given(const struct texts *texts, const struct text *includer,
                               struct header_name name)
{
	struct arena *arena = texts->in->arena;
	struct text *found = NULL;

	if (name.is_next && includer != texts->all)
		return NULL;
	if (name.is_quoted && includer->path && includer != texts->all) {
		const char *beside = header_name_beside(arena, includer->path, name.text);
		const char *path = join(arena, "/", beside ?: "");

		for (size_t i = texts->n_roots; !found && i--;)
			found = given_as(texts, path_below(texts->roots[i], path));
	} else if (name.is_quoted) {
		found = given_as(texts, header_name_beside(arena, includer->name, name.text));
	}
	return found ?: given_as(texts, header_name_beside(arena, "", name.text));
}

bool texts_can_find(struct texts *texts, const struct text *includer, struct header_name name)
{
	size_t next_dir;

	return find_given(texts, includer, name) || find_file(texts, includer, name, &next_dir);
}

/* Fit to stand between a directive's quotes or brackets. */
static const char *quotable(struct arena *arena, const char *text)
{
	char *copy = arena_string(arena, text);

	for (char *at = copy; (at = strpbrk(at, "\"<>\\\r\n"));)
		*at = '_';
	return copy;
}

static struct text *add_named(struct texts *texts, struct text text, const char *code)
{
	struct arena *arena = texts->in->arena;

	/* NVRTC would take a header with the source's name for the source. */
	while (texts_named(texts, text.name) || !strcmp(text.name, texts->filename))
		text.name = arena_format(arena, HIDDEN "%s", text.name);
	if (!texts->headers)
		texts->headers = cJSON_AddObjectToObject(texts->kernel, "headers");
	text.json = cJSON_AddStringToObject(texts->headers, text.name, code);

	struct text *added = arena_copy(arena, &text, sizeof(text));
	enter(texts, &texts->by_name, added->name, added);
	return added;
}

const char *texts_add_header(struct texts *texts, const char *name, const char *code)
{
	return add_named(texts, (struct text){.name = name}, code)->name;
}

static struct contents *make_contents(struct texts *texts, const char *code)
{
	struct contents *contents = ARENA_NEW(texts->in->arena, struct contents, 1);

	contents->code = code_tidy(texts->in->arena, code);
	contents->searches_on = memmem(code, strlen(code), "include_next", strlen("include_next"));
	contents->number = texts->n_files++;
	return contents;
}

/* A file that is no text fails only the branch that includes it. */
static struct contents *read_contents(struct texts *texts, const struct place *place,
                                      const char **refusal)
{
	struct contents *contents = value_of(texts->by_inode, place->inode);
	struct arena *arena = texts->in->arena;
	struct bytes *code = &texts->buffer;
	struct error err;

	if (contents)
		return contents;
	code->size = 0;
	if (file_read(place->target, texts->room, code, &err) &&
	    (strlen(code->data) == code->size ||
	     error_set(&err, ERR_INVALID, "%s holds NUL bytes; save it as UTF-8, not UTF-16",
	               place->path))) {
		contents = make_contents(texts, arena_copy(arena, code->data, code->size));
		enter(texts, &texts->by_inode, place->inode, contents);
	} else if (err.kind == ERR_LIMIT) {
		texts->is_too_large = true;
	} else {
		*refusal = quotable(arena, err.message);
	}
	return contents;
}

static struct text *add_file(struct texts *texts, const struct place *place, size_t next_dir,
                             struct contents *contents)
{
	struct arena *arena = texts->in->arena;
	const char *shown =
	        quotable(arena, below_roots(texts, texts->n_roots, place->path) ?: place->path);
	const char *searched = below_roots(texts, texts->n_include_dirs, place->path);
	const char *name = searched ? quotable(arena, searched)
	                            : arena_format(arena, HIDDEN "%s", shown + (*shown == '/'));
	size_t size = strlen(contents->code);
	struct text *text = add_named(texts,
	                              (struct text){.name = name,
	                                            .shown = shown,
	                                            .folder = place->folder,
	                                            .path = place->path,
	                                            .next_dir = next_dir,
	                                            .contents = contents},
	                              "");

	texts->is_too_large |= size > texts->room;
	texts->room -= MIN(size, texts->room);
	contents->n_texts++;
	DL_APPEND(texts->all, text);
	return text;
}

struct text *texts_include(struct texts *texts, const struct text *includer,
                           struct header_name name, const char **refusal)
{
	struct arena *arena = texts->in->arena;
	struct text *text = find_given(texts, includer, name);
	size_t next_dir;

	*refusal = NULL;
	if (text || texts->is_too_large)
		return text;

	const struct place *place = find_file(texts, includer, name, &next_dir);
	if (!place)
		return NULL;
	if (!may_send(texts, place->path) || !may_send(texts, place->target)) {
		*refusal = arena_format(
		        arena,
		        "%s lies outside the folder of the source, and is not named like source "
		        "code: add its folder to include_dirs",
		        quotable(arena,
		                 may_send(texts, place->path) ? place->target : place->path));
		return NULL;
	}

	struct contents *contents = read_contents(texts, place, refusal);
	if (!contents)
		return NULL;

	/* Two ways to a file give the same text, unless its own searches would start elsewhere. */
	const char *key = arena_format(arena, "%zu %zu %s", contents->number,
	                               contents->searches_on ? next_dir : 0, place->folder);
	if (!look_up(texts->by_place, key))
		enter(texts, &texts->by_place, key, add_file(texts, place, next_dir, contents));
	return value_of(texts->by_place, key);
}

static struct text *add_own(struct texts *texts, struct text text)
{
	struct text *added = arena_copy(texts->in->arena, &text, sizeof(text));

	added->contents =
	        make_contents(texts, arena_string(texts->in->arena, text.json->valuestring));
	added->contents->n_texts = 1;
	DL_APPEND(texts->all, added);
	return added;
}

/* The job's own headers count as files in the source's folder. */
static void add_given(struct texts *texts, cJSON *header)
{
	struct arena *arena = texts->in->arena;
	const char *name = header->string;
	const char *root = texts->all->folder;
	struct text text = {header, name, .shown = name, .is_given = true};

	if (root)
		text.folder = dirname(arena_format(arena, "%s/%s", root, name));
	enter(texts, &texts->by_name, name, add_own(texts, text));
}

static bool list_roots(struct texts *texts, const struct job_file *file, const cJSON *folders)
{
	const struct reader *in = texts->in;
	const cJSON *folder;

	if (folders && !cJSON_IsArray(folders))
		return reader_fail(in, folders, "expected a list of folders");
	texts->roots = ARENA_NEW(in->arena, const char *, cJSON_GetArraySize(folders) + 1);
	cJSON_ArrayForEach (folder, folders) {
		const char *path;

		if (!job_file_path(file, in, folder, &path))
			return false;

		const char *root = real_path(in->arena, join(in->arena, path, "."));
		if (!root)
			return reader_fail(in, folder, "cannot open the folder %s: %m", path);

		/* A repeated folder would lead #include_next back to the same file. */
		bool is_new = true;
		for (size_t i = 0; i < texts->n_roots; i++)
			is_new &= strcmp(texts->roots[i], root) != 0;
		if (is_new)
			texts->roots[texts->n_roots++] = root;
	}
	texts->n_include_dirs = texts->n_roots;
	return true;
}

bool texts_open(struct texts *texts, const struct job_file *file, const struct reader *in,
                cJSON *kernel, const char *path)
{
	struct arena *arena = in->arena;
	const char *folder = path ? real_path(arena, dirname(arena_string(arena, path))) : NULL;
	cJSON *folders;
	cJSON *source;
	cJSON *header;

	*texts = (struct texts){in, .kernel = kernel,
	                        .filename = json_get_string(kernel, "filename") ?: "source",
	                        .room = default_limits.request_bytes};
	if (!job_file_member(in, kernel, "include_dirs", &folders) ||
	    !job_file_member(in, kernel, "source", &source) ||
	    !job_file_member(in, kernel, "headers", &texts->headers) ||
	    !list_roots(texts, file, folders))
		return false;
	cJSON_DeleteItemFromObjectCaseSensitive(kernel, "include_dirs");
	if (folder)
		texts->roots[texts->n_roots++] = folder;
	if (!texts->n_roots || !cJSON_IsString(source) ||
	    (texts->headers && !cJSON_IsObject(texts->headers)))
		return true;

	const struct place *place = path ? find_at(texts, path) : NULL;
	add_own(texts, (struct text){source, "", quotable(arena, texts->filename), .folder = folder,
	                             .path = place ? place->path : NULL});
	if (place)
		enter(texts, &texts->by_inode, place->inode, texts->all->contents);
	cJSON_ArrayForEach (header, texts->headers)
		if (cJSON_IsString(header))
			add_given(texts, header);
	return true;
}

void texts_close(struct texts *texts)
{
	bytes_free(&texts->buffer);
}
