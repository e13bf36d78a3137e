#include "daemon/runner/vulkan/loop_guard.h"

#include "daemon/ipc/spirv.h"

enum { LOOPS_WHOLE = 1, LOOPS_CUT = 2, PROBE_ROUNDS = 2 };

/* The ids that the wrapper defines, counted from the module's old bound. */
enum {
	UINT,
	BOOL,
	BLOCK,
	BLOCK_POINTER,
	UINT_POINTER,
	VERDICT,
	ZERO,
	ONE,
	TWO,
	SCOPE,
	OLD_ENTRY,
	CALL,
	START,
	HEADER,
	CONTINUE,
	AFTER,
	RECORD,
	END,
	ROUNDS_POINTER,
	ROUNDS,
	ROUND,
	NEXT_ROUND,
	GOES_ON,
	IS_WHOLE,
	FOUND,
	KNOWN_POINTER,
	KNOWN,
	IS_NEWS,
	REPLACED,
	N_IDS
};

struct loop_guard {
	struct bytes *out;
	struct span spirv;
	struct spirv_storage storage;
	uint32_t id[N_IDS];
	bool has_uint; /* a module may declare these only once */
	bool has_bool;
	const uint32_t *entry_point;
	const uint32_t *function;
};

#define EMIT(guard, ...) SPIRV_EMIT((guard)->out, __VA_ARGS__)

static void survey(struct loop_guard *guard, struct span spirv, const char *entry)
{
	guard->entry_point = spirv_entry_point(spirv, entry);
	SPIRV_FOREACH (spirv, words) {
		SpvOp op = spirv_op(words);

		if (op == SpvOpTypeInt && words[2] == 32 && !words[3]) {
			guard->has_uint = true;
			guard->id[UINT] = words[1];
		} else if (op == SpvOpTypeBool) {
			guard->has_bool = true;
			guard->id[BOOL] = words[1];
		} else if (op == SpvOpFunction && guard->entry_point &&
		           words[2] == guard->entry_point[2]) {
			guard->function = words;
		}
	}
}

static void emit_decorations(const struct loop_guard *guard, uint32_t binding)
{
	const uint32_t *id = guard->id;

	EMIT(guard, SpvOpDecorate, id[BLOCK], guard->storage.decoration);
	EMIT(guard, SpvOpMemberDecorate, id[BLOCK], 0, SpvDecorationOffset,
	     offsetof(struct loop_verdict, rounds));
	EMIT(guard, SpvOpMemberDecorate, id[BLOCK], 1, SpvDecorationOffset,
	     offsetof(struct loop_verdict, found));
	EMIT(guard, SpvOpDecorate, id[VERDICT], SpvDecorationDescriptorSet, 0);
	EMIT(guard, SpvOpDecorate, id[VERDICT], SpvDecorationBinding, binding);
}

static void emit_globals(const struct loop_guard *guard)
{
	const uint32_t *id = guard->id;
	uint32_t storage = guard->storage.class;

	if (!guard->has_uint)
		EMIT(guard, SpvOpTypeInt, id[UINT], 32, 0);
	if (!guard->has_bool)
		EMIT(guard, SpvOpTypeBool, id[BOOL]);
	EMIT(guard, SpvOpTypeStruct, id[BLOCK], id[UINT], id[UINT]);
	EMIT(guard, SpvOpTypePointer, id[BLOCK_POINTER], storage, id[BLOCK]);
	EMIT(guard, SpvOpTypePointer, id[UINT_POINTER], storage, id[UINT]);
	EMIT(guard, SpvOpVariable, id[BLOCK_POINTER], id[VERDICT], storage);
	EMIT(guard, SpvOpConstant, id[UINT], id[ZERO], 0);
	EMIT(guard, SpvOpConstant, id[UINT], id[ONE], 1);
	EMIT(guard, SpvOpConstant, id[UINT], id[TWO], 2);
	EMIT(guard, SpvOpConstant, id[UINT], id[SCOPE], guard->storage.scope);
}

/* It takes the entry point's id, so the execution modes apply to it unchanged. */
static void emit_wrapper(const struct loop_guard *guard)
{
	const uint32_t *id = guard->id;
	const uint32_t *old = guard->function;

	EMIT(guard, SpvOpFunction, old[1], old[2], SpvFunctionControlMaskNone, old[4]);
	EMIT(guard, SpvOpLabel, id[START]);
	EMIT(guard, SpvOpFunctionCall, old[1], id[CALL], id[OLD_ENTRY]);
	EMIT(guard, SpvOpAccessChain, id[UINT_POINTER], id[ROUNDS_POINTER], id[VERDICT], id[ZERO]);
	EMIT(guard, SpvOpLoad, id[UINT], id[ROUNDS], id[ROUNDS_POINTER]);
	EMIT(guard, SpvOpBranch, id[HEADER]);

	EMIT(guard, SpvOpLabel, id[HEADER]);
	EMIT(guard, SpvOpPhi, id[UINT], id[ROUND], id[ZERO], id[START], id[NEXT_ROUND],
	     id[CONTINUE]);
	EMIT(guard, SpvOpULessThan, id[BOOL], id[GOES_ON], id[ROUND], id[ROUNDS]);
	EMIT(guard, SpvOpLoopMerge, id[AFTER], id[CONTINUE], SpvLoopControlMaskNone);
	EMIT(guard, SpvOpBranchConditional, id[GOES_ON], id[CONTINUE], id[AFTER]);
	EMIT(guard, SpvOpLabel, id[CONTINUE]);
	EMIT(guard, SpvOpIAdd, id[UINT], id[NEXT_ROUND], id[ROUND], id[ONE]);
	EMIT(guard, SpvOpBranch, id[HEADER]);

	EMIT(guard, SpvOpLabel, id[AFTER]);
	EMIT(guard, SpvOpIEqual, id[BOOL], id[IS_WHOLE], id[ROUND], id[ZERO + PROBE_ROUNDS]);
	EMIT(guard, SpvOpSelect, id[UINT], id[FOUND], id[IS_WHOLE], id[ZERO + LOOPS_WHOLE],
	     id[ZERO + LOOPS_CUT]);
	EMIT(guard, SpvOpAccessChain, id[UINT_POINTER], id[KNOWN_POINTER], id[VERDICT], id[ONE]);
	EMIT(guard, SpvOpLoad, id[UINT], id[KNOWN], id[KNOWN_POINTER]);
	EMIT(guard, SpvOpULessThan, id[BOOL], id[IS_NEWS], id[KNOWN], id[FOUND]);
	EMIT(guard, SpvOpSelectionMerge, id[END], SpvSelectionControlMaskNone);
	EMIT(guard, SpvOpBranchConditional, id[IS_NEWS], id[RECORD], id[END]);
	EMIT(guard, SpvOpLabel, id[RECORD]);
	EMIT(guard, SpvOpAtomicUMax, id[UINT], id[REPLACED], id[KNOWN_POINTER], id[SCOPE], id[ZERO],
	     id[FOUND]);
	EMIT(guard, SpvOpBranch, id[END]);

	EMIT(guard, SpvOpLabel, id[END]);
	spirv_emit(guard->out, SpvOpReturn, NULL, 0);
	spirv_emit(guard->out, SpvOpFunctionEnd, NULL, 0);
}

static void copy_instruction(const struct loop_guard *guard, const uint32_t *words)
{
	if (words == guard->entry_point)
		spirv_copy_entry_point(guard->out, guard->spirv, words, guard->id[VERDICT]);
	else if (words == guard->function)
		EMIT(guard, SpvOpFunction, words[1], guard->id[OLD_ENTRY], words[3], words[4]);
	else
		spirv_copy(guard->out, words);
}

void loop_guard_add(struct span spirv, const char *entry, uint32_t binding, struct bytes *out)
{
	const uint32_t *header = spirv.data;
	struct loop_guard guard = {out, spirv, .storage = spirv_storage_of(spirv)};
	enum { BEFORE_TYPES, IN_TYPES, IN_FUNCTIONS } section = BEFORE_TYPES;

	for (uint32_t i = 0; i < N_IDS; i++)
		guard.id[i] = header[SPIRV_BOUND_WORD] + i;
	survey(&guard, spirv, entry);
	bytes_append(out, header, SPIRV_HEADER_WORDS * sizeof(*header));
	((uint32_t *)out->data)[SPIRV_BOUND_WORD] += N_IDS;

	SPIRV_FOREACH (spirv, words) {
		if (section == BEFORE_TYPES && spirv_follows_decorations(words)) {
			emit_decorations(&guard, binding);
			section = IN_TYPES;
		} else if (section == IN_TYPES && spirv_op(words) == SpvOpFunction) {
			emit_globals(&guard);
			section = IN_FUNCTIONS;
		}
		copy_instruction(&guard, words);
	}
	if (guard.function)
		emit_wrapper(&guard);
}

bool spirv_has_loops(struct span spirv)
{
	SPIRV_FOREACH (spirv, instruction)
		if (spirv_op(instruction) == SpvOpLoopMerge)
			return true;
	return false;
}

void loop_guard_reset(struct loop_verdict *verdict)
{
	*verdict = (struct loop_verdict){.rounds = PROBE_ROUNDS};
}

bool loop_guard_was_cut(const struct loop_verdict *verdicts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (verdicts[i].found != LOOPS_WHOLE)
			return true;
	return false;
}
