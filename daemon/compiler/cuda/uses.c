/* One pass over the text follows each parameter into the registers that get its value or its
 * address, and on to the instructions that take an object from such a register. */
#include "daemon/compiler/cuda/uses.h"

#include <ctype.h>
#include <stdlib.h>
#include <uthash.h>

#include "protocol/dtype.h"

/* Enough for an instruction's name, four results, its object and one more. */
enum { MAX_WORDS = 8, N_CHANNELS = 4 };

struct statement {
	struct span words[MAX_WORDS];
	size_t count;
	size_t bracketed; /* the first word inside [], or 0 */
};

/* What a register or a symbol stands for. */
struct origin {
	enum { NOTHING, ADDRESS, VALUE, STACK, TEXEL } kind;
	uint32_t offset; /* among the kernel's value bytes; for a texel, an index into the uses */
	uint8_t channel;
};

struct name {
	struct origin origin;
	UT_hash_handle hh;
};

struct tracer {
	const char *at;
	struct signature *signatures;
	size_t n_signatures;
	struct signature *kernel; /* whose body this is, or NULL */
	bool is_in_function;      /* which any kernel may call */
	size_t n_parameters;      /* of the kernel, so far */
	struct name *names;
	struct arena scratch;
	struct bytes uses;        /* of the kernel or function */
	struct bytes *of_kernels; /* the same for each signature, and last for all functions */
};

static bool is(struct span word, const char *text)
{
	return word.size == strlen(text) && !memcmp(word.data, text, word.size);
}

static bool begins(struct span word, const char *text)
{
	return word.size >= strlen(text) && !memcmp(word.data, text, strlen(text));
}

static bool has(struct span word, const char *text)
{
	return memmem(word.data, word.size, text, strlen(text));
}

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || (c && strchr("_$%.:@!-", c));
}

static struct origin origin_of(const struct tracer *tracer, struct span word)
{
	struct name *name;

	HASH_FIND(hh, tracer->names, word.data, word.size, name);
	return name ? name->origin : (struct origin){.kind = NOTHING};
}

static void set_origin(struct tracer *tracer, struct span word, struct origin origin)
{
	struct name *name;

	HASH_FIND(hh, tracer->names, word.data, word.size, name);
	if (!name && origin.kind != NOTHING) {
		name = ARENA_NEW(&tracer->scratch, struct name, 1);
		HASH_ADD_KEYPTR(hh, tracer->names, word.data, word.size, name);
	}
	if (name)
		name->origin = origin;
}

static const char *skip_comment(const char *at)
{
	const char *end = at[1] == '*' ? strstr(at + 2, "*/") : NULL;

	return end ? end + 2 : at + strcspn(at, "\n");
}

/* Returns false at the statement's end. `.loc` and `.file` end with their line. */
static bool next_word(struct tracer *tracer, struct span *word, bool *is_bracketed)
{
	const char *at = tracer->at;

	for (;;) {
		*is_bracketed |= *at == '[';
		if (at[0] == '/' && (at[1] == '/' || at[1] == '*'))
			at = skip_comment(at);
		else if (!strncmp(at, ".loc", 4) && isspace((unsigned char)at[4]))
			at += strcspn(at, "\n");
		else if (*at && *at != ';' && !is_in_word(*at))
			at++;
		else
			break;
	}
	for (word->data = at; is_in_word(*at);)
		at++;
	word->size = (size_t)(at - (const char *)word->data);
	tracer->at = at + (!word->size && *at);
	return word->size;
}

static void end_body(struct tracer *tracer)
{
	size_t index = tracer->kernel ? (size_t)(tracer->kernel - tracer->signatures)
	                              : tracer->n_signatures;

	if (tracer->uses.size && (tracer->kernel || tracer->is_in_function))
		bytes_append(&tracer->of_kernels[index], tracer->uses.data, tracer->uses.size);
	bytes_clear(&tracer->uses);
	HASH_CLEAR(hh, tracer->names);
	arena_free(&tracer->scratch);
	tracer->kernel = NULL;
	tracer->n_parameters = 0;
}

/* A kernel's name and parameters, and all up to the end of its first statement. */
static void read_heading(struct tracer *tracer)
{
	struct span word;
	bool ignored = false;
	bool awaits_name = false;

	end_body(tracer);
	tracer->is_in_function = false;
	next_word(tracer, &word, &ignored);
	for (size_t i = 0; i < tracer->n_signatures; i++)
		if (is(word, tracer->signatures[i].symbol))
			tracer->kernel = &tracer->signatures[i];

	const char *end = tracer->at + strcspn(tracer->at, ")");
	while (tracer->at + strspn(tracer->at, " \t\r\n(]") < end &&
	       next_word(tracer, &word, &ignored)) {
		char first = *(const char *)word.data;

		awaits_name |= is(word, ".param");
		if (!awaits_name || first == '.' || isdigit((unsigned char)first))
			continue;
		awaits_name = false;
		if (tracer->kernel && tracer->n_parameters < tracer->kernel->n_parameters)
			set_origin(
			        tracer, word,
			        (struct origin){
			                ADDRESS,
			                .offset = tracer->kernel->parameters[tracer->n_parameters++]
			                                  .offset});
	}
}

/* A channel counts as read once any instruction names its register. */
static void note_mention(struct tracer *tracer, struct span word)
{
	struct origin origin = origin_of(tracer, word);

	if (origin.kind == TEXEL) {
		struct object_use *use = (struct object_use *)tracer->uses.data + origin.offset;

		use->channels = MAX(use->channels, origin.channel + 1);
	}
}

static void read_statement(struct tracer *tracer, struct statement *statement)
{
	bool is_bracketed = false;
	struct span word;

	*statement = (struct statement){0};
	while (next_word(tracer, &word, &is_bracketed)) {
		bool is_label = ((const char *)word.data)[word.size - 1] == ':';

		if (is(word, ".entry")) {
			read_heading(tracer);
			*statement = (struct statement){0};
			is_bracketed = false;
			continue;
		}
		if (is(word, ".func")) {
			end_body(tracer);
			tracer->is_in_function = true;
		}
		if (begins(word, "__local_depot"))
			set_origin(tracer, word, (struct origin){.kind = STACK});
		note_mention(tracer, word);
		if (is_label || begins(word, "@") || statement->count == MAX_WORDS)
			continue;
		if (is_bracketed && !statement->bracketed)
			statement->bracketed = statement->count;
		statement->words[statement->count++] = word;
	}
}

static void read_geometry(struct span name, struct object_use *use)
{
	static const struct {
		const char *text;
		uint8_t rank, layers;
	} geometries[] = {
	        {".1d.", 1, LAYERS_NONE},     {".2d.", 2, LAYERS_NONE},
	        {".3d.", 3, LAYERS_NONE},     {".4d.", 4, LAYERS_NONE},
	        {".5d.", 5, LAYERS_NONE},     {".a1d.", 1, LAYERS_STACK},
	        {".a2d.", 2, LAYERS_STACK},   {".cube.", 2, LAYERS_CUBE},
	        {".acube.", 2, LAYERS_CUBES},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(geometries); i++)
		if (has(name, geometries[i].text)) {
			use->rank = geometries[i].rank;
			use->layers = geometries[i].layers;
		}
}

/* As in tex.2d.v4.f32.s32, where the first type is the result's and the second the coordinates'. */
static void read_texture(struct tracer *tracer, const struct statement *statement,
                         struct object_use *use)
{
	struct span name = statement->words[0];
	uint32_t index = tracer->uses.size / sizeof(*use);

	use->class = has(name, ".v4.s32.")   ? DTYPE_CLASS_SIGNED
	             : has(name, ".v4.u32.") ? DTYPE_CLASS_UNSIGNED
	                                     : DTYPE_CLASS_FLOAT;
	use->is_flat = use->rank == 1 && !use->layers &&
	               !memcmp((const char *)name.data + name.size - 4, ".s32", 4);
	/* tld4 gives one channel of four texels. A function may return more than is wanted. */
	for (uint8_t i = 0; begins(name, "tex.") && tracer->kernel && i < N_CHANNELS &&
	                    i + 1U < statement->bracketed;
	     i++)
		set_origin(tracer, statement->words[i + 1], (struct origin){TEXEL, index, i});
}

/* As in sust.b.2d.v4.b8.trap. The forms with .p convert, and take any texel. */
static uint8_t count_texel_bytes(struct span name)
{
	unsigned lanes = has(name, ".v4.") ? 4 : has(name, ".v2.") ? 2 : 1;
	unsigned bytes = has(name, ".b8.")    ? 1
	                 : has(name, ".b16.") ? 2
	                 : has(name, ".b64.") ? 8
	                                      : 4;

	return begins(name, "suld.b.") || begins(name, "sust.b.") ? lanes * bytes : 0;
}

static enum binding_kind kind_of(struct span name)
{
	if (begins(name, "tex.") || begins(name, "tld4."))
		return BINDING_TEXTURE;
	if (begins(name, "suld.") || begins(name, "sust.") || begins(name, "sured."))
		return BINDING_SURFACE;
	return begins(name, "cp.") && has(name, ".tensor.") ? BINDING_TENSOR_MAP : BINDING_MEMORY;
}

/* A copy to shared memory names its destination before the map. */
static struct origin find_object(const struct tracer *tracer, const struct statement *statement,
                                 enum binding_kind kind)
{
	size_t index = statement->bracketed;

	if (kind == BINDING_TENSOR_MAP && !has(statement->words[0], "d.global")) {
		const char *second = strchr(statement->words[index].data, '[');

		while (index + 1 < statement->count && second &&
		       (const char *)statement->words[index].data < second)
			index++;
	}
	return origin_of(tracer, statement->words[index]);
}

static void add_use(struct tracer *tracer, const struct statement *statement,
                    enum binding_kind kind)
{
	struct origin object = find_object(tracer, statement, kind);
	struct object_use use = {OFFSET_UNKNOWN, .kind = kind};

	if (object.kind == (kind == BINDING_TENSOR_MAP ? ADDRESS : VALUE))
		use.offset = object.offset;
	if (object.kind == STACK)
		use.offset = OFFSET_ON_STACK;
	read_geometry(statement->words[0], &use);
	if (kind == BINDING_TEXTURE)
		read_texture(tracer, statement, &use);
	if (kind == BINDING_SURFACE)
		use.texel_bytes = count_texel_bytes(statement->words[0]);
	bytes_append(&tracer->uses, &use, sizeof(use));
}

/* Moves an address on by a word, if that is a number. */
static struct origin displace(struct origin origin, const struct statement *statement, size_t index)
{
	const char *text = index < statement->count ? statement->words[index].data : "0";
	char *end;

	origin.offset += strtol(text, &end, 0);
	return origin.kind == STACK || (origin.kind == ADDRESS && end > text)
	               ? origin
	               : (struct origin){.kind = NOTHING};
}

static void follow(struct tracer *tracer, const struct statement *statement)
{
	struct span name = statement->words[0];
	size_t source = statement->bracketed;
	struct origin origin = {.kind = NOTHING};

	if (begins(name, "ld.param") && has(name, "64") && source) {
		origin = displace(origin_of(tracer, statement->words[source]), statement,
		                  source + 1);
		origin.kind = origin.kind == ADDRESS ? VALUE : NOTHING;
		for (size_t i = 1; i < source; i++, origin.offset += sizeof(uint64_t))
			set_origin(tracer, statement->words[i], origin);
		return;
	}
	if ((begins(name, "mov.") || begins(name, "cvta.")) && statement->count == 3)
		origin = origin_of(tracer, statement->words[2]);
	if (begins(name, "add.") && statement->count == 4)
		origin = displace(origin_of(tracer, statement->words[2]), statement, 3);
	/* An instruction's first word is its result, unless that is an address in brackets. */
	if (statement->count > 2 && source != 1 && !begins(name, "."))
		set_origin(tracer, statement->words[1], origin);
}

static void merge(struct object_use *into, const struct object_use *use)
{
	if (into->rank != use->rank || into->layers != use->layers || into->class != use->class)
		into->rank = 0;
	if (into->texel_bytes != use->texel_bytes)
		into->texel_bytes = 0;
	into->is_flat &= use->is_flat;
	into->channels = into->offset == OFFSET_UNKNOWN ? MIN(into->channels, use->channels)
	                                                : MAX(into->channels, use->channels);
}

static void conclude(struct bytes *all, struct arena *arena, struct signature *signature)
{
	struct object_use *uses = (struct object_use *)all->data;
	size_t count = all->size / sizeof(*uses);
	size_t n_kept = 0;

	if (!count)
		return;
	qsort(uses, count, sizeof(*uses), object_use_compare);
	for (size_t i = 0; i < count; i++) {
		if (n_kept && !object_use_compare(&uses[n_kept - 1], &uses[i]))
			merge(&uses[n_kept - 1], &uses[i]);
		else
			uses[n_kept++] = uses[i];
	}
	signature->uses = arena_copy(arena, uses, n_kept * sizeof(*uses));
	signature->n_uses = n_kept;
}

static bool may_have_objects(const char *ptx)
{
	static const char *const signs[] = {"tex.",  "tld4.",  "suld.",
	                                    "sust.", "sured.", ".tensor."};

	for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
		if (strstr(ptx, signs[i]))
			return true;
	return false;
}

void uses_find(const char *ptx, struct arena *arena, struct signature *signatures, size_t count)
{
	struct tracer tracer = {ptx, signatures, count,
	                        .of_kernels = ARENA_NEW(arena, struct bytes, count + 1)};
	struct bytes *of_functions = &tracer.of_kernels[count];
	struct statement statement;

	if (!may_have_objects(ptx))
		return;
	while (*tracer.at) {
		read_statement(&tracer, &statement);
		if (statement.bracketed && kind_of(statement.words[0]))
			add_use(&tracer, &statement, kind_of(statement.words[0]));
		else if (statement.count)
			follow(&tracer, &statement);
	}
	end_body(&tracer);
	for (size_t i = 0; i < count; i++) {
		if (of_functions->size)
			bytes_append(&tracer.of_kernels[i], of_functions->data, of_functions->size);
		conclude(&tracer.of_kernels[i], arena, &signatures[i]);
		bytes_free(&tracer.of_kernels[i]);
	}
	bytes_free(of_functions);
	bytes_free(&tracer.uses);
}
