/* Drivers ignore debugPrintfEXT. So each call of it becomes a call of a new function:
 *
 *	void print(uint a, uint b)
 *	{
 *		if (atomicLoad(records[N_CALLS]) <= MAX_PRINTF_CALLS) {
 *			atomicAdd(records[N_CALLS], 1);
 *			uint at = atomicAdd(records[N_WORDS], length);
 *			if (at <= PRINTED_WORDS - length)
 *				store the record's header, a and b, from words[at] on
 *		}
 *	}
 *
 * A call adds no blocks to the caller, whose control flow so stays as it was. */
#include <ctype.h>
#include <stdlib.h>

#include "daemon/compiler/vulkan/shader.h"
#include "daemon/ipc/printed.h"

/* SPIR-V's limit on a function's parameters. */
enum { MAX_VALUE_WORDS = 255 };

enum { N_CALLS, N_WORDS, FIRST_WORD };

struct rewriter {
	const struct spirv_module *module;
	const uint32_t **results; /* by id */
	uint32_t instructions;    /* the id of printf's set */
	uint32_t bound;
	/* What is added to each section of the module. */
	struct bytes decorations;
	struct bytes globals;
	struct bytes functions; /* the old ones, rewritten */
	struct bytes printers;
	uint32_t uint, uint_pointer, records, scope, zero;
	struct error *err;
};

/* One call of printf. */
struct call {
	struct bytes header;
	uint32_t values[MAX_VALUE_WORDS + 2]; /* their ids; the last component may go too far */
	uint32_t n_values;
};

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})
#define TYPE(rewriter, op, ...) find_type(rewriter, op, WORDS(__VA_ARGS__))
#define COMPUTE(rewriter, out, op, type, ...) compute(rewriter, out, op, type, WORDS(__VA_ARGS__))

/* Emits an instruction that has a new result, and a type unless that is 0. */
static uint32_t compute(struct rewriter *rewriter, struct bytes *out, SpvOp op, uint32_t type,
                        const void *operands, size_t size)
{
	uint32_t result = rewriter->bound++;
	struct bytes words = {0};

	bytes_append(&words, &type, type ? sizeof(type) : 0);
	bytes_append(&words, &result, sizeof(result));
	bytes_append(&words, operands, size);
	spirv_emit(out, op, words.data, words.size);
	bytes_free(&words);
	return result;
}

static uint32_t search(const uint32_t *words, const uint32_t *end, SpvOp op, const void *operands,
                       size_t size)
{
	for (; words < end; words += spirv_length(words))
		if (spirv_op(words) == op && spirv_length(words) == 2 + size / sizeof(*words) &&
		    !memcmp(words + 2, operands, size))
			return words[1];
	return 0;
}

/* A module may declare most types only once. */
static uint32_t find_type(struct rewriter *rewriter, SpvOp op, const void *operands, size_t size)
{
	struct span preamble = rewriter->module->preamble;
	struct span added = bytes_span(&rewriter->globals);

	return search(spirv_first(preamble), spirv_end(preamble), op, operands, size)
	               ?: search(added.data, spirv_end(added), op, operands, size)
	                          ?: compute(rewriter, &rewriter->globals, op, 0, operands, size);
}

static uint32_t constant(struct rewriter *rewriter, uint32_t value)
{
	return COMPUTE(rewriter, &rewriter->globals, SpvOpConstant, rewriter->uint, value);
}

static void declare_records(struct rewriter *rewriter, uint32_t binding)
{
	struct span binary = rewriter->module->binary;
	struct bytes *globals = &rewriter->globals;
	struct bytes *decorations = &rewriter->decorations;
	struct spirv_storage storage = spirv_storage_of(binary);

	rewriter->uint = TYPE(rewriter, SpvOpTypeInt, 32, 0);
	rewriter->uint_pointer =
	        COMPUTE(rewriter, globals, SpvOpTypePointer, 0, storage.class, rewriter->uint);
	rewriter->zero = constant(rewriter, 0);
	rewriter->scope = constant(rewriter, storage.scope);

	uint32_t array = COMPUTE(rewriter, globals, SpvOpTypeRuntimeArray, 0, rewriter->uint);
	uint32_t block = COMPUTE(rewriter, globals, SpvOpTypeStruct, 0, array);
	uint32_t pointer = COMPUTE(rewriter, globals, SpvOpTypePointer, 0, storage.class, block);
	rewriter->records = COMPUTE(rewriter, globals, SpvOpVariable, pointer, storage.class);
	SPIRV_EMIT(decorations, SpvOpDecorate, array, SpvDecorationArrayStride, sizeof(uint32_t));
	SPIRV_EMIT(decorations, SpvOpDecorate, block, storage.decoration);
	SPIRV_EMIT(decorations, SpvOpMemberDecorate, block, 0, SpvDecorationOffset, 0);
	SPIRV_EMIT(decorations, SpvOpDecorate, rewriter->records, SpvDecorationDescriptorSet, 0);
	SPIRV_EMIT(decorations, SpvOpDecorate, rewriter->records, SpvDecorationBinding, binding);
}

/* The new functions. */

static uint32_t point_at(struct rewriter *rewriter, uint32_t index)
{
	return COMPUTE(rewriter, &rewriter->printers, SpvOpAccessChain, rewriter->uint_pointer,
	               rewriter->records, rewriter->zero, index);
}

static uint32_t count_up(struct rewriter *rewriter, uint32_t counter, uint32_t step)
{
	return COMPUTE(rewriter, &rewriter->printers, SpvOpAtomicIAdd, rewriter->uint,
	               point_at(rewriter, constant(rewriter, counter)), rewriter->scope,
	               rewriter->zero, constant(rewriter, step));
}

/* Begins `if (value <= most)`, and returns the label for end_if(). */
static uint32_t begin_if(struct rewriter *rewriter, uint32_t value, uint32_t most)
{
	struct bytes *out = &rewriter->printers;
	uint32_t holds =
	        COMPUTE(rewriter, out, SpvOpULessThanEqual,
	                find_type(rewriter, SpvOpTypeBool, "", 0), value, constant(rewriter, most));
	uint32_t body = rewriter->bound++;
	uint32_t end = rewriter->bound++;

	SPIRV_EMIT(out, SpvOpSelectionMerge, end, SpvSelectionControlMaskNone);
	SPIRV_EMIT(out, SpvOpBranchConditional, holds, body, end);
	SPIRV_EMIT(out, SpvOpLabel, body);
	return end;
}

static void end_if(struct rewriter *rewriter, uint32_t end)
{
	SPIRV_EMIT(&rewriter->printers, SpvOpBranch, end);
	SPIRV_EMIT(&rewriter->printers, SpvOpLabel, end);
}

static void store(struct rewriter *rewriter, uint32_t start, uint32_t index, uint32_t value)
{
	uint32_t at = COMPUTE(rewriter, &rewriter->printers, SpvOpIAdd, rewriter->uint, start,
	                      constant(rewriter, FIRST_WORD + index));

	SPIRV_EMIT(&rewriter->printers, SpvOpStore, point_at(rewriter, at), value);
}

static void append_record(struct rewriter *rewriter, const struct call *call,
                          uint32_t first_parameter)
{
	const uint32_t *header = (const uint32_t *)call->header.data;
	uint32_t n_header = call->header.size / sizeof(*header);
	uint32_t length = 1 + n_header + call->n_values;
	uint32_t n_calls = COMPUTE(rewriter, &rewriter->printers, SpvOpAtomicLoad, rewriter->uint,
	                           point_at(rewriter, constant(rewriter, N_CALLS)), rewriter->scope,
	                           rewriter->zero);
	uint32_t is_wanted = begin_if(rewriter, n_calls, MAX_PRINTF_CALLS);

	count_up(rewriter, N_CALLS, 1);
	uint32_t start = count_up(rewriter, N_WORDS, length);
	uint32_t fits = begin_if(rewriter, start, PRINTED_WORDS - length);
	store(rewriter, start, 0, constant(rewriter, length));
	for (uint32_t i = 0; i < n_header; i++)
		store(rewriter, start, 1 + i, constant(rewriter, header[i]));
	for (uint32_t i = 0; i < call->n_values; i++)
		store(rewriter, start, 1 + n_header + i, first_parameter + i);
	end_if(rewriter, fits);
	end_if(rewriter, is_wanted);
}

static uint32_t add_printer(struct rewriter *rewriter, const struct call *call, uint32_t void_type)
{
	struct bytes *out = &rewriter->printers;
	uint32_t types[1 + MAX_VALUE_WORDS] = {void_type};

	for (uint32_t i = 0; i < call->n_values; i++)
		types[1 + i] = rewriter->uint;

	uint32_t type = find_type(rewriter, SpvOpTypeFunction, types,
	                          (1 + call->n_values) * sizeof(*types));
	uint32_t function =
	        COMPUTE(rewriter, out, SpvOpFunction, void_type, SpvFunctionControlMaskNone, type);
	for (uint32_t i = 0; i < call->n_values; i++)
		compute(rewriter, out, SpvOpFunctionParameter, rewriter->uint, NULL, 0);
	compute(rewriter, out, SpvOpLabel, 0, NULL, 0);
	append_record(rewriter, call, function + 1);
	spirv_emit(out, SpvOpReturn, NULL, 0);
	spirv_emit(out, SpvOpFunctionEnd, NULL, 0);
	return function;
}

/* The calls. */

/* 0 if values of this type cannot be printed. */
static enum printed_type printed_type_of(const uint32_t *type)
{
	switch (spirv_op(type)) {
	case SpvOpTypeBool:
		return PRINTED_UNSIGNED;
	case SpvOpTypeInt:
		if (type[2] == 64)
			return type[3] ? PRINTED_LONG : PRINTED_UNSIGNED_LONG;
		return type[3] ? PRINTED_SIGNED : PRINTED_UNSIGNED;
	case SpvOpTypeFloat:
		return type[2] == 64 ? PRINTED_DOUBLE : PRINTED_FLOAT;
	case SpvOpTypePointer:
		return type[2] == SpvStorageClassPhysicalStorageBuffer ? PRINTED_UNSIGNED_LONG : 0;
	default:
		return 0;
	}
}

/* For a number of at most 32 bits. */
static uint32_t to_word(struct rewriter *rewriter, uint32_t value, const uint32_t *type)
{
	struct bytes *out = &rewriter->functions;
	uint32_t uint = rewriter->uint;

	if (spirv_op(type) == SpvOpTypeBool)
		return COMPUTE(rewriter, out, SpvOpSelect, uint, value, constant(rewriter, 1),
		               rewriter->zero);
	if (spirv_op(type) == SpvOpTypeInt && type[2] < 32)
		return COMPUTE(rewriter, out, type[3] ? SpvOpSConvert : SpvOpUConvert, uint, value);
	if (type[2] < 32)
		value = COMPUTE(rewriter, out, SpvOpFConvert, TYPE(rewriter, SpvOpTypeFloat, 32),
		                value);
	return type[1] == uint ? value : COMPUTE(rewriter, out, SpvOpBitcast, uint, value);
}

static void add_component(struct rewriter *rewriter, struct call *call, uint32_t value,
                          const uint32_t *type)
{
	struct bytes *out = &rewriter->functions;

	if (islower(printed_type_of(type))) {
		call->values[call->n_values++] = to_word(rewriter, value, type);
		return;
	}
	value = COMPUTE(rewriter, out, SpvOpBitcast,
	                TYPE(rewriter, SpvOpTypeVector, rewriter->uint, 2), value);
	for (uint32_t i = 0; i < 2; i++)
		call->values[call->n_values++] =
		        COMPUTE(rewriter, out, SpvOpCompositeExtract, rewriter->uint, value, i);
}

static const char *string_of(const struct rewriter *rewriter, uint32_t id)
{
	const uint32_t *words = rewriter->module->definitions[id];

	return words && spirv_op(words) == SpvOpString ? (const char *)(words + 2) : NULL;
}

static bool add_argument(struct rewriter *rewriter, struct call *call, uint32_t value)
{
	const uint32_t *const *types = rewriter->module->definitions;
	const uint32_t *type = rewriter->results[value] ? types[rewriter->results[value][1]] : NULL;
	bool is_vector = type && spirv_op(type) == SpvOpTypeVector;
	const uint32_t *component = is_vector ? types[type[2]] : type;
	uint32_t count = is_vector ? type[3] : 1;

	if (string_of(rewriter, value)) {
		bytes_printf(&call->header, "%c%s%c", PRINTED_STRING, string_of(rewriter, value),
		             0);
		return true;
	}
	if (!component || !printed_type_of(component) || count > 9)
		return error_set(rewriter->err, ERR_COMPILE,
		                 "it takes only numbers, vectors and buffer references");
	bytes_printf(&call->header, "%c%u%c", printed_type_of(component), count, 0);
	for (uint32_t i = 0; i < count; i++) {
		add_component(rewriter, call,
		              is_vector ? COMPUTE(rewriter, &rewriter->functions,
		                                  SpvOpCompositeExtract, type[2], value, i)
		                        : value,
		              component);
		if (call->n_values > MAX_VALUE_WORDS)
			return error_set(rewriter->err, ERR_LIMIT,
			                 "it takes at most %d numbers of 32 bits", MAX_VALUE_WORDS);
	}
	return true;
}

static bool rewrite_call(struct rewriter *rewriter, const uint32_t *words)
{
	enum { FORMAT = 5 };
	const char *format =
	        spirv_length(words) > FORMAT ? string_of(rewriter, words[FORMAT]) : NULL;
	uint32_t operands[1 + MAX_VALUE_WORDS];
	struct call call = {0};
	bool ok = true;

	if (!format)
		return error_set(rewriter->err, ERR_COMPILE, "printf needs a string as its format");
	bytes_append(&call.header, format, strlen(format) + 1);
	for (uint32_t i = FORMAT + 1; ok && i < spirv_length(words); i++)
		ok = add_argument(rewriter, &call, words[i]);
	if (ok) {
		uint32_t void_type = find_type(rewriter, SpvOpTypeVoid, "", 0);

		bytes_append_zeros(&call.header,
		                   sizeof(uint32_t) - call.header.size % sizeof(uint32_t));
		operands[0] = add_printer(rewriter, &call, void_type);
		memcpy(operands + 1, call.values, call.n_values * sizeof(*operands));
		compute(rewriter, &rewriter->functions, SpvOpFunctionCall, void_type, operands,
		        (1 + call.n_values) * sizeof(*operands));
	}
	bytes_free(&call.header);
	return ok ||
	       error_prefix(rewriter->err,
	                    "printf(\"%.*s\"): ", (int)MIN(strcspn(format, "\n"), 64), format);
}

/* The module. */

static bool calls_printf(const struct rewriter *rewriter, const uint32_t *words)
{
	return spirv_op(words) == SpvOpExtInst && words[3] == rewriter->instructions;
}

static bool rewrite_functions(struct rewriter *rewriter)
{
	const struct spirv_module *module = rewriter->module;

	for (const uint32_t *words = spirv_end(module->preamble); words < spirv_end(module->binary);
	     words += spirv_length(words))
		if (!calls_printf(rewriter, words))
			spirv_copy(&rewriter->functions, words);
		else if (!rewrite_call(rewriter, words))
			return false;
	return true;
}

static void append(struct bytes *out, struct bytes *part)
{
	bytes_append(out, part->data, part->size);
	bytes_free(part);
}

/* Also frees the rewriter's parts. */
static struct span assemble(struct rewriter *rewriter)
{
	const struct spirv_module *module = rewriter->module;
	struct bytes out = {0};

	bytes_append(&out, module->binary.data, SPIRV_HEADER_WORDS * sizeof(uint32_t));
	((uint32_t *)out.data)[SPIRV_BOUND_WORD] = rewriter->bound;
	SPIRV_FOREACH (module->preamble, words) {
		if (spirv_follows_decorations(words))
			append(&out, &rewriter->decorations);
		if (spirv_op(words) == SpvOpEntryPoint)
			spirv_copy_entry_point(&out, module->binary, words, rewriter->records);
		else if (!calls_printf(rewriter, words))
			spirv_copy(&out, words);
	}
	append(&out, &rewriter->globals);
	append(&out, &rewriter->functions);
	append(&out, &rewriter->printers);

	struct span binary = {arena_copy(module->arena, out.data, out.size), out.size};
	bytes_free(&out);
	return binary;
}

bool rewrite_printing(const struct spirv_module *module, struct program *program, struct error *err)
{
	struct rewriter rewriter = {module, .bound = spirv_bound(module->binary), .err = err};

	SPIRV_FOREACH (module->preamble, words)
		if (spirv_op(words) == SpvOpExtInstImport &&
		    !strcmp((const char *)(words + 2), PRINTF_INSTRUCTIONS))
			rewriter.instructions = words[1];
	if (!rewriter.instructions)
		return true;
	rewriter.results = module_find_results(module);
	declare_records(&rewriter, printed_binding(program->entries));

	bool ok = rewrite_functions(&rewriter);
	program->binary = assemble(&rewriter);
	program->flags |= PROGRAM_PRINTS;
	free(rewriter.results);
	return ok;
}
