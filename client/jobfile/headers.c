/* Follows a kernel's #include lines through its own folder and its `include_dirs`, and nowhere
 * else. Each file gets one name, which replaces the one in the line, so that the daemon's
 * compilers need no folders. `__has_include` is answered here too, where the files are.
 * Conditions are not evaluated: what is not found is left to the compilers. */
#include <libgen.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/jobfile/job_file.h"
#include "protocol/directives.h"
#include "protocol/file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct gathered {
	const char *path; /* without links */
	const char *name;
	struct gathered *next;
};

struct gathering {
	const struct reader *in;
	const char **roots; /* without links; the source's folder, if it has one, comes last */
	size_t n_roots;
	size_t n_include_dirs;
	cJSON *headers;
	cJSON *given;           /* the job's own headers, which come before any file */
	struct gathered *files; /* in the order found, and read in that order */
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

/* NULL if the file lies outside all roots. */
static const char *name_of(struct gathering *gathering, const char *path)
{
	struct arena *arena = gathering->in->arena;
	const char *name = NULL;
	struct gathered *file;

	for (file = gathering->files; file; file = file->next)
		if (!strcmp(file->path, path))
			return file->name;
	for (size_t i = 0; i < gathering->n_roots; i++) {
		size_t length = strlen(gathering->roots[i]) - !strcmp(gathering->roots[i], "/");

		if (!strncmp(path, gathering->roots[i], length) && path[length] == '/' &&
		    (!name || strlen(path + length + 1) < strlen(name)))
			name = path + length + 1;
	}
	if (!name)
		return NULL;
	while (json_get(gathering->headers, name))
		name = arena_format(arena, "_/%s", name);
	cJSON_AddStringToObject(gathering->headers, name, "");
	file = ARENA_NEW(arena, struct gathered, 1);
	*file = (struct gathered){path, name, NULL};
	LL_APPEND(gathering->files, file);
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
static size_t rewrite_include(struct gathering *gathering, const char *folder, const char *line,
                              struct bytes *out)
{
	const char *start = included_name(line);
	size_t length = start ? strcspn(start, "\">\n") : 0;

	if (!length || start[length] == '\n' || !start[length])
		return 0;

	const char *written = arena_copy(gathering->in->arena, start, length);
	const char *name = written;
	if (!json_get(gathering->given, written)) {
		const char *path = find_file(gathering, start[-1] == '"' ? folder : NULL, written);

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

static cJSON *rewrite(struct gathering *gathering, const char *folder, const char *text)
{
	struct bytes out = {0};

	while (*text) {
		text += rewrite_include(gathering, folder, text, &out);

		size_t length = (size_t)(strchrnul(text, '\n') - text);
		length += text[length] == '\n';
		bytes_append(&out, text, length);
		text += length;
	}
	cJSON *rewritten = cJSON_CreateString(bytes_string(&out));
	bytes_free(&out);
	return rewritten;
}

static bool read_header(struct gathering *gathering, const struct gathered *file)
{
	const struct reader *in = gathering->in;
	struct bytes text = {0};
	bool ok = file_read(file->path, gathering->room, &text, in->err) &&
	          (strlen(text.data) == text.size ||
	           error_set(in->err, ERR_INVALID,
	                     "%s holds NUL bytes; save it as UTF-8, not UTF-16", file->path));

	if (ok) {
		gathering->room -= text.size;
		json_set(gathering->headers, file->name,
		         rewrite(gathering, dirname(arena_string(in->arena, file->path)),
		                 text.data));
	}
	bytes_free(&text);
	return ok;
}

/* A text whose `__has_include` is being answered. */
struct asker {
	const struct gathering *gathering;
	const char *folder; /* NULL if it is no file */
	const char *name;   /* among the headers; empty for the source */
};

static bool was_gathered(const struct gathering *gathering, const char *includer, const char *name)
{
	name = header_name_beside(gathering->in->arena, includer, name);
	return name && json_get(gathering->headers, name) && !json_get(gathering->given, name);
}

static enum header_presence find_header(void *context, struct header_name name)
{
	const struct asker *asker = context;
	const struct gathering *gathering = asker->gathering;

	if (json_get(gathering->given, name.text) ||
	    find_file(gathering, name.is_quoted ? asker->folder : NULL, name.text))
		return HEADER_PRESENT;
	/* The daemon would take a file from another folder for this one. */
	if (was_gathered(gathering, "", name.text) ||
	    was_gathered(gathering, asker->name, name.text))
		return HEADER_ABSENT;
	return HEADER_UNKNOWN;
}

/* Whether it is a condition with `__has_include(MACRO)`. */
static bool asks_by_macro(const char *directive)
{
	for (const char *at = directive_condition(directive);
	     at && (at = strstr(at, HAS_INCLUDE));) {
		at += strlen(HAS_INCLUDE);
		at += *at == ' ';
		if (*at == '(' && !strchr("\"<", at[1 + (at[1] == ' ')]))
			return true;
	}
	return false;
}

static const char *answer(void *context, const char *directive)
{
	struct arena *arena = ((const struct asker *)context)->gathering->in->arena;

	/* No #error could stand in for an #elif, but compilers quote a string in a condition. */
	if (asks_by_macro(directive))
		return arena_format(arena,
		                    "%s \"gpud cannot follow a macro in " HAS_INCLUDE
		                    "; write out the header's name\"",
		                    directive_operands(directive, "if") ? "if" : "elif");
	return directive_settle_has_include(arena, directive, find_header, context);
}

static void answer_text(struct asker *asker, cJSON *text)
{
	const char *code = text->valuestring;

	if (!strncmp(code, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		code += strlen(BYTE_ORDER_MARK);

	const char *edited = directives_edit(asker->gathering->in->arena, code, answer, asker);
	if (edited != code)
		cJSON_SetValuestring(text, edited);
}

/* Only now are all the names known that the gathered files have taken. */
static void answer_has_include(const struct gathering *gathering, const char *folder, cJSON *source)
{
	answer_text(&(struct asker){gathering, folder, ""}, source);
	for (const struct gathered *file = gathering->files; file; file = file->next) {
		folder = dirname(arena_string(gathering->in->arena, file->path));
		answer_text(&(struct asker){gathering, folder, file->name},
		            json_get(gathering->headers, file->name));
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
	struct gathering gathering = {in, .room = default_limits.request_bytes};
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
	json_set(kernel, "source", rewrite(&gathering, folder, source->valuestring));
	bool ok = true;
	for (const struct gathered *header = gathering.files; ok && header; header = header->next)
		ok = read_header(&gathering, header) || reader_locate(in, kernel);
	if (ok)
		answer_has_include(&gathering, folder, json_get(kernel, "source"));
	cJSON_Delete(gathering.given);
	return ok;
}
