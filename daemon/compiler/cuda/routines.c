/* One pass over the text follows each parameter into the registers that get its value or its
 * address, and on to the calls that pass it and the instructions that take it as an object. */
#include "daemon/compiler/cuda/routines.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/dtype.h"

/* Enough for an instruction's name, four results, its object and one more. */
enum { MAX_WORDS = 8, N_CHANNELS = 4 };

struct statement {
	struct span words[MAX_WORDS];
	size_t count;
	size_t bracketed; /* the first word inside [], or 0 */
};

struct name {
	struct origin origin;
	UT_hash_handle hh;
};

struct tracer {
	const char *at;
	struct arena *arena;
	struct routine *table;
	struct routine *routine; /* whose body this is, or NULL */
	struct name *names;      /* of that routine */
	struct arena scratch;    /* for those */
	struct bytes passed;     /* to the next call */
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
	return name ? name->origin : (struct origin){.kind = ORIGIN_UNKNOWN};
}

static void set_origin(struct tracer *tracer, struct span word, struct origin origin)
{
	struct name *name;

	HASH_FIND(hh, tracer->names, word.data, word.size, name);
	if (!name && origin.kind != ORIGIN_UNKNOWN) {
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

/* Returns false at the statement's end. A `.loc` ends with its line. */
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

static struct routine *routine_named(struct tracer *tracer, struct span symbol)
{
	struct routine *routine;

	HASH_FIND(hh, tracer->table, symbol.data, symbol.size, routine);
	if (!routine) {
		routine = ARENA_NEW(tracer->arena, struct routine, 1);
		HASH_ADD_KEYPTR(hh, tracer->table, symbol.data, symbol.size, routine);
	}
	return routine;
}

static void forget_names(struct tracer *tracer)
{
	HASH_CLEAR(hh, tracer->names);
	arena_free(&tracer->scratch);
}

/* In a heading or a call, a function's results come before its name. */
static const char *skip_results(const char *at)
{
	at += strspn(at, " \t\r\n");
	return *at == '(' ? at + strcspn(at, ")") : at;
}

/* A routine's name and parameters. */
static void read_heading(struct tracer *tracer, bool is_kernel)
{
	struct origin next = {.kind = ORIGIN_ADDRESS};
	struct span word;
	bool ignored = false;
	bool awaits_name = false;

	forget_names(tracer);
	tracer->at = skip_results(tracer->at);
	next_word(tracer, &word, &ignored);
	tracer->routine = routine_named(tracer, word);
	tracer->routine->is_kernel = is_kernel;

	const char *end = tracer->at + strcspn(tracer->at, "){;");
	while (tracer->at + strspn(tracer->at, " \t\r\n(]") < end &&
	       next_word(tracer, &word, &ignored)) {
		char first = *(const char *)word.data;

		awaits_name |= is(word, ".param");
		if (!awaits_name || first == '.' || isdigit((unsigned char)first))
			continue;
		awaits_name = false;
		set_origin(tracer, word, next);
		next.place += PARAMETER_SPAN;
	}
}

/* A channel counts as read once any instruction names its register. */
static void note_mention(struct tracer *tracer, struct span word)
{
	struct origin origin = origin_of(tracer, word);

	if (origin.kind == ORIGIN_TEXEL) {
		struct object_use *use =
		        &((struct traced_use *)tracer->routine->uses.data)[origin.place].use;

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

		if (is(word, ".entry") || is(word, ".func")) {
			read_heading(tracer, is(word, ".entry"));
			*statement = (struct statement){0};
			return;
		}
		if (begins(word, "__local_depot"))
			set_origin(tracer, word, (struct origin){.kind = ORIGIN_STACK});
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
	uint32_t index = tracer->routine->uses.size / sizeof(struct traced_use);

	use->class = has(name, ".v4.s32.")   ? DTYPE_CLASS_SIGNED
	             : has(name, ".v4.u32.") ? DTYPE_CLASS_UNSIGNED
	                                     : DTYPE_CLASS_FLOAT;
	use->is_flat = use->rank == 1 && !use->layers &&
	               !memcmp((const char *)name.data + name.size - 4, ".s32", 4);
	/* tld4 gives one channel of four texels. A function may return more than is wanted. */
	for (uint8_t i = 0; begins(name, "tex.") && tracer->routine->is_kernel && i < N_CHANNELS &&
	                    i + 1U < statement->bracketed;
	     i++)
		set_origin(tracer, statement->words[i + 1],
		           (struct origin){ORIGIN_TEXEL, index, i});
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

	if (kind == BINDING_TENSOR_MAP && !has(statement->words[0], ".prefetch.") &&
	    !has(statement->words[0], ".global.shared")) {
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
	struct traced_use traced = {find_object(tracer, statement, kind), {.kind = kind}};

	if (traced.object.kind == ORIGIN_TEXEL)
		traced.object = (struct origin){.kind = ORIGIN_UNKNOWN};
	read_geometry(statement->words[0], &traced.use);
	if (kind == BINDING_TEXTURE)
		read_texture(tracer, statement, &traced.use);
	if (kind == BINDING_SURFACE)
		traced.use.texel_bytes = count_texel_bytes(statement->words[0]);
	bytes_append(&tracer->routine->uses, &traced, sizeof(traced));
}

/* As in st.param.b64 [param1+8], %rd2. Compilers number these as the callee's parameters. */
static void add_argument(struct tracer *tracer, const struct statement *statement)
{
	const char *number = (const char *)statement->words[1].data + strlen("param");
	char *end;
	uint32_t place = strtoul(number, &end, 10) * PARAMETER_SPAN;
	bool has_offset = *end == '+';

	place += has_offset ? strtoul(end + 1, NULL, 0) : 0;
	for (size_t i = 2 + has_offset; i < statement->count; i++, place += sizeof(uint64_t)) {
		struct passed passed = {place, origin_of(tracer, statement->words[i])};

		if (passed.origin.kind != ORIGIN_UNKNOWN && passed.origin.kind != ORIGIN_TEXEL)
			bytes_append(&tracer->passed, &passed, sizeof(passed));
	}
}

static void add_call(struct tracer *tracer, const struct statement *statement)
{
	struct span name = statement->words[0];
	struct tracer reader = {.at = skip_results((const char *)name.data + name.size)};
	bool ignored = false;

	next_word(&reader, &name, &ignored);

	struct routine_call call = {
	        begins(name, "%") ? NULL : routine_named(tracer, name),
	        arena_copy(tracer->arena, tracer->passed.data, tracer->passed.size),
	        tracer->passed.size / sizeof(struct passed),
	};
	bytes_append(&tracer->routine->calls, &call, sizeof(call));
	bytes_clear(&tracer->passed);
}

/* Moves an address on by a word, if that is a number. */
static struct origin displace(struct origin origin, const struct statement *statement, size_t index)
{
	const char *text = index < statement->count ? statement->words[index].data : "0";
	char *end;

	if (origin.kind == ORIGIN_STACK)
		return origin;
	origin.place += strtol(text, &end, 0);
	return origin.kind == ORIGIN_ADDRESS && end > text
	               ? origin
	               : (struct origin){.kind = ORIGIN_UNKNOWN};
}

/* With -G, variables live on the stack. Returns a name such as %SP+8, or an empty one. */
static struct span stack_slot(const struct statement *statement)
{
	struct span base = statement->words[statement->bracketed];
	bool is_slot = is(base, "%SP") && has(statement->words[0], "64") && statement->count == 4;

	return (struct span){base.data, is_slot ? strcspn(base.data, "];") : 0};
}

static void follow(struct tracer *tracer, const struct statement *statement)
{
	struct span name = statement->words[0];
	size_t source = statement->bracketed;
	struct span slot = stack_slot(statement);
	struct origin origin = {.kind = ORIGIN_UNKNOWN};

	if (begins(name, "ld.param") && has(name, "64") && source) {
		origin = displace(origin_of(tracer, statement->words[source]), statement,
		                  source + 1);
		for (size_t i = 1; i < source; i++, origin.place += sizeof(uint64_t))
			set_origin(tracer, statement->words[i],
			           origin.kind == ORIGIN_ADDRESS
			                   ? (struct origin){ORIGIN_VALUE, .place = origin.place}
			                   : (struct origin){.kind = ORIGIN_UNKNOWN});
		return;
	}
	if (begins(name, "st.") && slot.size)
		set_origin(tracer, slot, origin_of(tracer, statement->words[3]));
	if (begins(name, "ld.") && slot.size)
		origin = origin_of(tracer, slot);
	if ((begins(name, "mov.") || begins(name, "cvta.")) && statement->count == 3)
		origin = origin_of(tracer, statement->words[2]);
	if (begins(name, "add.") && statement->count == 4)
		origin = displace(origin_of(tracer, statement->words[2]), statement, 3);
	/* An instruction's first word is its result, unless that is an address in brackets. */
	if (statement->count > 2 && source != 1 && !begins(name, "."))
		set_origin(tracer, statement->words[1], origin);
}

static void trace(struct tracer *tracer, const struct statement *statement)
{
	struct span name = statement->words[0];

	if (statement->bracketed && kind_of(name))
		add_use(tracer, statement, kind_of(name));
	else if (begins(name, "st.param") && has(name, "64") && statement->bracketed == 1 &&
	         begins(statement->words[1], "param"))
		add_argument(tracer, statement);
	else if (is(name, "call") || begins(name, "call."))
		add_call(tracer, statement);
	else
		follow(tracer, statement);
}

struct routine *routines_read(const char *ptx, struct arena *arena)
{
	struct tracer tracer = {.at = ptx, .arena = arena};
	struct statement statement;

	while (*tracer.at) {
		read_statement(&tracer, &statement);
		if (statement.count && tracer.routine)
			trace(&tracer, &statement);
	}
	forget_names(&tracer);
	bytes_free(&tracer.passed);
	return tracer.table;
}

void routines_free(struct routine *table)
{
	for (struct routine *routine = table; routine; routine = routine->hh.next) {
		bytes_free(&routine->uses);
		bytes_free(&routine->calls);
	}
	HASH_CLEAR(hh, table);
}
