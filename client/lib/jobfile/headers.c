/* Puts the files that a kernel includes into its `headers`, so that the daemon's compilers need no
 * folders. Conditions are not evaluated: every branch gets its files, and a name that is not found
 * is left to the compilers.
 *
 * A first pass over the texts finds the files and the macros. A second pass edits the directives:
 *   #include "x.h"    gets the name that the file has among the headers;
 *   #include MACRO    includes a small header that picks one of the files that it may mean;
 *   #define MACRO     includes a small header that also sets the macro's tag (expansion.h);
 *   __has_include     is answered, since the files are here. */
#include <inttypes.h>

#include "client/lib/jobfile/expansion.h"
#include "client/lib/jobfile/texts.h"
#include "protocol/limits.h"

#define SPACES " \t\r\n"

/* An #include, or a condition with __has_include, whose name comes from macros. */
struct computed {
	const struct text *text;
	const char *directive;
	struct computed *next;
};

struct gathering {
	struct arena *arena;
	struct texts texts;
	struct macros macros;
	struct macros defines;
	struct expander expander;
	struct computed *computed;
	size_t n_helpers;
	const struct text *text; /* whose directives are being read */
	size_t line;
};

static void add_define(struct macros *defines, const char *name, const char *value)
{
	macros_add(defines, arena_format(defines->arena, "define %s %s", name, value));
}

/* The daemon checks `defines` and `options`, so what is malformed does no harm here. */
static void collect_defines(struct macros *defines, const cJSON *kernel)
{
	const cJSON *options = json_get(kernel, "options");
	struct bytes text = {0};
	const cJSON *item;
	char *rest;

	cJSON_ArrayForEach (item, json_get(kernel, "defines")) {
		if (cJSON_IsBool(item))
			bytes_append_string(&text, cJSON_IsTrue(item) ? "1" : "0");
		else if (cJSON_IsNumber(item))
			json_print(&text, item);
		add_define(defines, item->string ?: "",
		           cJSON_GetStringValue(item) ?: bytes_string(&text));
		bytes_clear(&text);
	}
	bytes_append_string(&text, cJSON_GetStringValue(options) ?: "");
	cJSON_ArrayForEach (item, options)
		bytes_printf(&text, " %s", cJSON_GetStringValue(item) ?: "");
	for (char *word = text.data; (word = strtok_r(word, SPACES, &rest)); word = NULL) {
		if (strncmp(word, "-D", 2) != 0)
			continue;
		char *value = word[2] ? word + 2 : strtok_r(NULL, SPACES, &rest);
		const char *name = strsep(&value, "=");

		add_define(defines, name ?: "", value ?: "1");
	}
	bytes_free(&text);
}

static struct expansion *expand(struct gathering *gathering, const char *operands)
{
	const struct text *text = gathering->text;

	return expand_header_name(&gathering->expander, operands,
	                          basename(text->path ?: text->name));
}

/* The directive that takes the place of one with this name, or NULL if no file has the name. */
static const char *follow(struct gathering *gathering, enum include_kind kind,
                          struct header_name name)
{
	const char *refusal;

	name.is_next = kind == INCLUDE_NEXT;
	struct text *found = texts_include(&gathering->texts, gathering->text, name, &refusal);
	if (!found)
		return refusal ? arena_format(gathering->arena, "error \"%s\"", refusal) : NULL;
	found->contents->is_imported |= kind == INCLUDE_IMPORT;
	/* In quotes, it could mean another header beside this one. */
	return arena_format(gathering->arena, "include <%s>", found->name);
}

/* The next __has_include whose operand is no header's name, or NULL. */
static const char *find_computed_question(struct arena *arena, const char *at, const char **operand,
                                          const char **end)
{
	for (struct span word = word_find(at); word.size; word = word_find(word_end(word))) {
		const char *open = word_end(word) + (*word_end(word) == ' ');
		int depth = 0;

		if (!word_is(word, "__has_include") || *open != '(' ||
		    !word_length(open + 1 + (open[1] == ' ')))
			continue;
		for (at = open; *at && (depth += (*at == '(') - (*at == ')'));)
			at += token_length(at);
		if (!*at)
			return NULL;
		*operand = arena_copy(arena, open + 1, (size_t)(at - open - 1));
		*end = at + 1;
		return word.data;
	}
	return NULL;
}

static const char *survey(void *context, const char *directive)
{
	struct gathering *gathering = context;
	struct arena *arena = gathering->arena;
	struct header_name name;
	enum include_kind kind;
	const char *operands = directive_inclusion(directive, &kind);

	if (operands && header_name_read(arena, operands, &name)) {
		follow(gathering, kind, name);
	} else if (operands ||
	           (directive_condition(directive) && strstr(directive, "__has_include"))) {
		struct computed computed = {gathering->text, arena_string(arena, directive),
		                            gathering->computed};

		gathering->computed = arena_copy(arena, &computed, sizeof(computed));
	} else {
		macros_add(&gathering->macros, directive);
	}
	return NULL;
}

/* Gives each `__has_include(MACRO)` the names that it may ask for, written out. If none of their
 * conditions holds, the macro is not from the kernel's texts, and the division fails. */
static const char *spell_out_questions(struct gathering *gathering, const char *directive)
{
	struct bytes out = {0};
	const char *copied = directive;
	const char *operand;

	for (const char *start, *end = directive;
	     (start = find_computed_question(gathering->arena, end, &operand, &end));) {
		const struct expansion *each = expand(gathering, operand);

		if (!each)
			continue;
		bytes_printf(&out, "%.*s(", (int)(start - copied), copied);
		for (; each; each = each->next)
			bytes_printf(&out,
			             each->name.is_quoted ? "%s ? __has_include(\"%s\") : "
			                                  : "%s ? __has_include(<%s>) : ",
			             each->condition, each->name.text);
		bytes_append_string(&out, "1 / gpud_cannot_follow_this_macro)");
		copied = end;
	}
	if (out.size)
		directive = arena_format(gathering->arena, "%s%s", out.data, copied);
	bytes_free(&out);
	return directive;
}

static void survey_computed(struct gathering *gathering, const struct computed *computed)
{
	enum include_kind kind;
	const char *operands = directive_inclusion(computed->directive, &kind);

	gathering->text = computed->text;
	if (!operands) {
		spell_out_questions(gathering, computed->directive); /* to tag its macros */
		return;
	}
	for (const struct expansion *each = expand(gathering, operands); each; each = each->next)
		follow(gathering, kind, each->name);
}

/* A file that a macro names may define more macros, so this goes on until no file is new. */
static void survey_all(struct gathering *gathering)
{
	for (const struct text *text = gathering->texts.all, *last = NULL; text;
	     text = last->next) {
		for (; text; text = text->next) {
			gathering->text = last = text;
			directives_edit(gathering->arena, text->contents->code, survey, gathering);
		}
		for (const struct computed *each = gathering->computed; each; each = each->next)
			survey_computed(gathering, each);
	}
}

/* One line cannot hold several directives, but it can include a header that does. That header
 * has the directive itself between `before` and `after`, under the number of its own line. */
static const char *surround(struct gathering *gathering, const char *before, const char *directive,
                            const char *after)
{
	struct arena *arena = gathering->arena;
	const char *name = arena_format(arena, "gpud-%zu.h", ++gathering->n_helpers);
	const char *code = arena_format(arena, "%s#line %zu \"%s\"\n#%s\n%s", before,
	                                gathering->line, gathering->text->shown, directive, after);

	return arena_format(arena, "include <%s>", texts_add_header(&gathering->texts, name, code));
}

static const char *edit_computed_include(struct gathering *gathering, enum include_kind kind,
                                         const char *directive, const char *operands)
{
	struct bytes branches = {0};
	const char *edited = NULL;

	for (const struct expansion *each = expand(gathering, operands); each; each = each->next) {
		const char *found = follow(gathering, kind, each->name);

		if (found)
			bytes_printf(&branches, "#%s %s\n#line %zu \"%s\"\n#%s\n",
			             branches.size ? "elif" : "if", each->condition,
			             gathering->line, gathering->text->shown, found);
	}
	if (branches.size) {
		bytes_append_string(&branches, "#else\n");
		edited = surround(gathering, branches.data, directive, "#endif\n");
	}
	bytes_free(&branches);
	return edited;
}

static bool is_tagged(const struct gathering *gathering, struct span name)
{
	return macros_find(&gathering->expander.tagged, name);
}

/* The directives that keep a tag in step with what this one does to its macro, or NULL. */
static const char *update_tag(struct gathering *gathering, const char *directive)
{
	const struct macro *macro = macros_add(&gathering->macros, directive);
	const char *pragma = directive_operands(directive, "pragma") ?: "";
	const char *quote = strchr(pragma, '"');

	if (macro && is_tagged(gathering, word_find(macro->name)))
		return arena_format(gathering->arena,
		                    "#undef " TAG_PREFIX "%s\n#define " TAG_PREFIX "%s %zu\n",
		                    macro->name, macro->name, macro->number);
	if (quote &&
	    (directive_operands(pragma, "push_macro") || directive_operands(pragma, "pop_macro")) &&
	    is_tagged(gathering, word_find(quote + 1)))
		return arena_format(gathering->arena, "#pragma %.*s\"" TAG_PREFIX "%s\n",
		                    (int)(quote - pragma), pragma, quote + 1);
	return NULL;
}

static bool was_gathered(const struct gathering *gathering, const char *includer, const char *name)
{
	const struct text *text = texts_named(&gathering->texts,
	                                      header_name_beside(gathering->arena, includer, name));

	return text && !text->is_given;
}

/* A name in quotes is looked for beside the text that uses a macro, not the one that defines it. */
static bool depends_on_user(struct gathering *gathering, const char *macro, struct header_name name)
{
	struct texts *texts = &gathering->texts;
	bool is_used_anywhere = macros_use(&gathering->macros, macro);
	bool is_here = texts_can_find(texts, gathering->text, name);

	for (const struct text *text = texts->all; text; text = text->next)
		if ((is_used_anywhere || strstr(text->contents->code, macro)) &&
		    texts_can_find(texts, text, name) != is_here)
			return true;
	return false;
}

static enum header_presence find_header(void *context, const char *macro, struct header_name name)
{
	struct gathering *gathering = context;

	if (!name.text || (macro && name.is_quoted && depends_on_user(gathering, macro, name)))
		return HEADER_REFUSED;
	if (texts_can_find(&gathering->texts, gathering->text, name))
		return HEADER_PRESENT;
	/* The daemon would take a file from another folder for this one. */
	if (!name.is_next && (was_gathered(gathering, "", name.text) ||
	                      was_gathered(gathering, gathering->text->name, name.text)))
		return HEADER_ABSENT;
	return HEADER_UNKNOWN;
}

static const char *edit(void *context, const char *directive)
{
	struct gathering *gathering = context;
	struct header_name name;
	enum include_kind kind;
	const char *operands = directive_inclusion(directive, &kind);

	if (operands && header_name_read(gathering->arena, operands, &name))
		return follow(gathering, kind, name);
	if (operands)
		return edit_computed_include(gathering, kind, directive, operands);

	const char *tag = update_tag(gathering, directive);
	const char *edited = directive_condition(directive)
	                             ? spell_out_questions(gathering, directive)
	                             : directive;
	edited = macros_settle_has_include(&gathering->macros, edited, find_header, gathering)
	                 ?: edited;
	if (tag)
		return surround(gathering, tag, edited, "");
	return edited != directive ? edited : NULL;
}

static void edit_text(struct gathering *gathering, const struct text *text)
{
	struct arena copies = {0}; /* freed at once, so that the next text reuses the pages */
	struct arena *arena = &copies;
	const struct contents *contents = text->contents;
	bool is_source = text == gathering->texts.all;

	gathering->text = text;
	const char *code = directives_edit_with_lines(arena, contents->code, edit, gathering,
	                                              &gathering->line);
	if (!is_source && (contents->is_imported || strcmp(text->name, text->shown) != 0))
		code = code_surround(arena,
		                     arena_format(arena, "%s#line 1 \"%s\"\n",
		                                  contents->is_imported ? "#pragma once\n" : "",
		                                  text->shown),
		                     code, "");
	/* To a compiler, the texts of one file are different files. */
	if (contents->n_texts > 1)
		code = (is_source ? directives_define_once : directives_guard_once)(
		        arena, code, arena_format(arena, "GPUD_FILE_%zu", contents->number));
	cJSON_SetValuestring(text->json, code);
	arena_free(&copies);
}

bool gather_headers(const struct job_file *file, const struct reader *in, cJSON *kernel,
                    const char *path)
{
	struct arena arena = {0};
	struct reader scratch = {in->root, &arena, in->err};
	struct gathering gathering = {
	        &arena,
	        .macros.arena = &arena,
	        .defines.arena = &arena,
	        .expander = {&gathering.macros, &gathering.defines, .tagged.arena = &arena},
	};
	bool ok = texts_open(&gathering.texts, file, &scratch, kernel, path);

	if (ok && gathering.texts.all) {
		collect_defines(&gathering.defines, kernel);
		survey_all(&gathering);
		ok = !gathering.texts.is_too_large ||
		     reader_fail_as(in, kernel, ERR_LIMIT,
		                    "the files that it includes are over the limit of %" PRIu64
		                    " bytes",
		                    default_limits.request_bytes);
		macros_find_wrappers(&gathering.macros);
	}
	for (const struct text *text = gathering.texts.all; ok && text; text = text->next)
		edit_text(&gathering, text);
	texts_close(&gathering.texts);
	arena_free(&arena);
	return ok;
}
