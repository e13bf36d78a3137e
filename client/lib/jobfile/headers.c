/* Follows a kernel's #include lines through its own folder and its `include_dirs`, and nowhere
 * else. Each file gets one name, which replaces the one in the line, so that the daemon's
 * compilers need no folders. `__has_include` is answered here too, where the files are.
 * Conditions are not evaluated: what is not found is left to the compilers. */
#include <libgen.h>
#include <stdlib.h>
#include <utlist.h>

#include "base/file.h"
#include "client/lib/jobfile/job_file.h"
#include "protocol/limits.h"
#include "protocol/macros.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The source, one of the job's own headers, or a file. */
struct text {
	cJSON *json;
	const char *name;   /* among the headers; empty for the source */
	const char *folder; /* where it lies, or would lie as a file; NULL if nowhere */
	const char *path;   /* of a file, without links */
	struct text *next;
};

struct gathering {
	const struct reader *in;
	const char **roots; /* without links; the source's folder, if it has one, comes last */
	size_t n_roots;
	size_t n_include_dirs;
	cJSON *headers;
	cJSON *given;       /* the job's own headers, which come before any file */
	struct text *texts; /* in the order found, and read in that order */
	struct macros macros;
	uint64_t room;
};

static const char *real_path(struct arena *arena, const char *folder, const char *name)
{
	char *resolved =
	        realpath(*name == '/' ? name : arena_format(arena, "%s/%s", folder, name), NULL);
	const char *path = resolved ? arena_string(arena, resolved) : NULL;

	free(resolved);
	return path;
}

static const char *find_file(const struct gathering *gathering, const char *includer_folder,
                             const char *name)
{
	for (size_t i = includer_folder ? 0 : 1; i <= gathering->n_include_dirs; i++) {
		const char *path = real_path(gathering->in->arena,
		                             i ? gathering->roots[i - 1] : includer_folder, name);
		struct stat file;

		if (path && !stat(path, &file) && S_ISREG(file.st_mode))
			return path;
	}
	return NULL;
}

/* The rest of the path, or NULL if it lies elsewhere. */
static const char *path_below(const char *root, const char *path)
{
	size_t length = strlen(root) - !strcmp(root, "/");

	return !strncmp(path, root, length) && path[length] == '/' ? path + length + 1 : NULL;
}

static const char *given_name(const struct gathering *gathering, const char *name)
{
	return name && json_get(gathering->given, name) ? name : NULL;
}

/* The name of the job's own header that is meant, or NULL. */
static const char *find_given(const struct gathering *gathering, const struct text *includer,
                              struct header_name name)
{
	struct arena *arena = gathering->in->arena;
	const char *found = NULL;

	if (!gathering->given)
		return NULL;
	if (name.is_quoted && includer->path) {
		const char *beside = header_name_beside(arena, includer->path, name.text);
		const char *path = arena_format(arena, "/%s", beside ?: "");

		for (size_t i = gathering->n_roots; !found && i--;)
			found = given_name(gathering, path_below(gathering->roots[i], path));
	} else if (name.is_quoted) {
		found = given_name(gathering, header_name_beside(arena, includer->name, name.text));
	}
	return found ?: given_name(gathering, header_name_beside(arena, "", name.text));
}

static void add_text(struct gathering *gathering, struct text text)
{
	struct text *added = ARENA_NEW(gathering->in->arena, struct text, 1);

	*added = text;
	LL_APPEND(gathering->texts, added);
}

/* NULL if the file lies outside all roots. */
static const char *name_of(struct gathering *gathering, const char *path)
{
	struct arena *arena = gathering->in->arena;
	const char *name = NULL;

	for (const struct text *text = gathering->texts; text; text = text->next)
		if (text->path && !strcmp(text->path, path))
			return text->name;
	for (size_t i = 0; i < gathering->n_roots; i++) {
		const char *rest = path_below(gathering->roots[i], path);

		if (rest && (!name || strlen(rest) < strlen(name)))
			name = rest;
	}
	if (!name)
		return NULL;
	while (json_get(gathering->headers, name))
		name = arena_format(arena, "_/%s", name);
	add_text(gathering, (struct text){cJSON_AddStringToObject(gathering->headers, name, ""),
	                                  name, dirname(arena_string(arena, path)), .path = path});
	return name;
}

/* Where the name starts, after its quote or bracket, if the line is an #include. */
static const char *included_name(const char *line)
{
	line += strspn(line, " \t" BYTE_ORDER_MARK);
	if (*line++ != '#')
		return NULL;
	line += strspn(line, " \t");
	if (strncmp(line, "include", strlen("include")) != 0)
		return NULL;
	line += strlen("include");
	line += strspn(line, " \t");
	return *line == '"' || *line == '<' ? line + 1 : NULL;
}

/* Appends the line, or the start of it, and returns how much of it that was. */
static size_t rewrite_include(struct gathering *gathering, const struct text *includer,
                              const char *line, struct bytes *out)
{
	const char *start = included_name(line);
	size_t length = start ? strcspn(start, "\">\n") : 0;

	if (!length || start[length] == '\n' || !start[length])
		return 0;

	const char *written = arena_copy(gathering->in->arena, start, length);
	bool is_quoted = start[-1] == '"';
	const char *name =
	        find_given(gathering, includer, (struct header_name){written, is_quoted});
	if (!name) {
		const char *path =
		        find_file(gathering, is_quoted ? includer->folder : NULL, written);

		if (!path)
			return 0;
		name = name_of(gathering, path);
	}
	if (name) /* in quotes, it could mean another header beside this one */
		bytes_printf(out, "#include <%s>", name);
	else
		bytes_printf(out,
		             "#error \"%s\" lies outside the folder of the source: add its folder "
		             "to include_dirs",
		             written);
	return (size_t)(start - line) + length + 1;
}

static void rewrite(struct gathering *gathering, const struct text *into, const char *text)
{
	struct bytes out = {0};

	while (*text) {
		text += rewrite_include(gathering, into, text, &out);

		size_t length = (size_t)(strchrnul(text, '\n') - text);
		length += text[length] == '\n';
		bytes_append(&out, text, length);
		text += length;
	}
	cJSON_SetValuestring(into->json, bytes_string(&out));
	bytes_free(&out);
}

static bool read_header(struct gathering *gathering, const struct text *file)
{
	const struct reader *in = gathering->in;
	struct bytes text = {0};
	bool ok = file_read(file->path, gathering->room, &text, in->err) &&
	          (strlen(text.data) == text.size ||
	           error_set(in->err, ERR_INVALID,
	                     "%s holds NUL bytes; save it as UTF-8, not UTF-16", file->path));

	if (ok) {
		gathering->room -= text.size;
		rewrite(gathering, file, text.data);
	}
	bytes_free(&text);
	return ok;
}

/* A text whose `__has_include` is being answered. */
struct asker {
	const struct gathering *gathering;
	const struct text *text;
};

static bool was_gathered(const struct gathering *gathering, const char *includer, const char *name)
{
	name = header_name_beside(gathering->in->arena, includer, name);
	return name && json_get(gathering->headers, name) && !json_get(gathering->given, name);
}

static bool is_present(const struct gathering *gathering, const struct text *text,
                       struct header_name name)
{
	return find_given(gathering, text, name) ||
	       find_file(gathering, name.is_quoted ? text->folder : NULL, name.text);
}

/* A name in quotes is looked for beside the text that uses a macro, not the one that defines it. */
static bool depends_on_user(const struct asker *asker, const char *macro, struct header_name name)
{
	const struct gathering *gathering = asker->gathering;
	bool is_used_anywhere = macros_use(&gathering->macros, macro);
	bool is_here = is_present(gathering, asker->text, name);

	for (const struct text *text = gathering->texts; text; text = text->next)
		if ((is_used_anywhere || strstr(text->json->valuestring, macro)) &&
		    is_present(gathering, text, name) != is_here)
			return true;
	return false;
}

static enum header_presence find_header(void *context, const char *macro, struct header_name name)
{
	const struct asker *asker = context;
	const struct gathering *gathering = asker->gathering;

	if (!name.text || (macro && name.is_quoted && depends_on_user(asker, macro, name)))
		return HEADER_REFUSED;
	if (is_present(gathering, asker->text, name))
		return HEADER_PRESENT;
	/* The daemon would take a file from another folder for this one. */
	if (was_gathered(gathering, "", name.text) ||
	    was_gathered(gathering, asker->text->name, name.text))
		return HEADER_ABSENT;
	return HEADER_UNKNOWN;
}

static const char *answer(void *context, const char *directive)
{
	const struct asker *asker = context;

	return macros_settle_has_include(&asker->gathering->macros, directive, find_header,
	                                 context);
}

static const char *code_of(const struct text *text)
{
	const char *code = text->json->valuestring;
	size_t length = strlen(BYTE_ORDER_MARK);

	return strncmp(code, BYTE_ORDER_MARK, length) != 0 ? code : code + length;
}

/* Only now are all the macros known, and all the names that the gathered files have taken. */
static void answer_has_include(struct gathering *gathering)
{
	for (const struct text *text = gathering->texts; text; text = text->next)
		macros_collect(&gathering->macros, code_of(text));
	macros_find_wrappers(&gathering->macros);
	for (const struct text *text = gathering->texts; text; text = text->next) {
		const char *edited = directives_edit(gathering->in->arena, code_of(text), answer,
		                                     &(struct asker){gathering, text});

		if (edited != code_of(text))
			cJSON_SetValuestring(text->json, edited);
	}
}

/* The job's own headers count as files in the source's folder. */
static void add_own_texts(struct gathering *gathering, cJSON *source, const char *folder)
{
	struct arena *arena = gathering->in->arena;
	cJSON *header;

	add_text(gathering, (struct text){source, "", .folder = folder});
	cJSON_ArrayForEach (header, gathering->headers) {
		char *path = folder ? arena_format(arena, "%s/%s", folder, header->string) : NULL;

		if (cJSON_IsString(header))
			add_text(gathering, (struct text){header, header->string,
			                                  .folder = path ? dirname(path) : NULL});
	}
}

static bool list_roots(const struct job_file *file, struct gathering *gathering,
                       const cJSON *folders)
{
	const struct reader *in = gathering->in;
	const cJSON *folder;

	if (folders && !cJSON_IsArray(folders))
		return reader_fail(in, folders, "expected a list of folders");
	gathering->roots = ARENA_NEW(in->arena, const char *, cJSON_GetArraySize(folders) + 1);
	cJSON_ArrayForEach (folder, folders) {
		const char *path;

		if (!job_file_path(file, in, folder, &path))
			return false;
		gathering->roots[gathering->n_roots] = real_path(in->arena, path, ".");
		if (!gathering->roots[gathering->n_roots++])
			return reader_fail(in, folder, "cannot open the folder %s: %m", path);
	}
	gathering->n_include_dirs = gathering->n_roots;
	return true;
}

bool gather_headers(const struct job_file *file, const struct reader *in, cJSON *kernel,
                    const char *path)
{
	struct gathering gathering = {in, .macros.arena = in->arena,
	                              .room = default_limits.request_bytes};
	const char *folder =
	        path ? real_path(in->arena, dirname(arena_string(in->arena, path)), ".") : NULL;
	cJSON *folders;
	cJSON *source;

	if (!job_file_member(in, kernel, "include_dirs", &folders) ||
	    !job_file_member(in, kernel, "source", &source) ||
	    !job_file_member(in, kernel, "headers", &gathering.headers) ||
	    !list_roots(file, &gathering, folders))
		return false;
	cJSON_DeleteItemFromObjectCaseSensitive(kernel, "include_dirs");
	if (folder)
		gathering.roots[gathering.n_roots++] = folder;
	if (!gathering.n_roots || !cJSON_IsString(source) ||
	    !strstr(source->valuestring, "include") ||
	    (gathering.headers && !cJSON_IsObject(gathering.headers)))
		return true;

	gathering.given = cJSON_Duplicate(gathering.headers, true);
	if (!gathering.headers)
		gathering.headers = cJSON_AddObjectToObject(kernel, "headers");
	add_own_texts(&gathering, source, folder);
	bool ok = true;
	for (const struct text *text = gathering.texts; ok && text; text = text->next) {
		if (text->path)
			ok = read_header(&gathering, text) || reader_locate(in, kernel);
		else
			rewrite(&gathering, text, text->json->valuestring);
	}
	if (ok)
		answer_has_include(&gathering);
	cJSON_Delete(gathering.given);
	return ok;
}
