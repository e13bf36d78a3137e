/* Removes from a module what only debuggers and other tools read. Every compiler has its own such
 * notes, and a validator or a driver that is older than the compiler refuses them. */
#include <stdlib.h>

#include "daemon/compiler/vulkan/shader.h"

/* SPIR-V's own limit. */
enum { MAX_BOUND = 1 << 22 };

static bool is_framed(struct span binary)
{
	if (binary.size < SPIRV_HEADER_WORDS * sizeof(uint32_t) || spirv_bound(binary) > MAX_BOUND)
		return false;
	SPIRV_FOREACH (binary, words)
		if (!spirv_length(words) || spirv_length(words) > spirv_end(binary) - words)
			return false;
	return true;
}

/* The module is not yet known to be valid, so an instruction may be too short. */
static uint32_t word_at(const uint32_t *words, uint32_t index)
{
	return index < spirv_length(words) ? words[index] : 0;
}

static bool starts_with(const uint32_t *words, uint32_t index, const char *start)
{
	return index * sizeof(*words) + strlen(start) <= spirv_length(words) * sizeof(*words) &&
	       !memcmp(words + index, start, strlen(start));
}

static bool is_extended(const uint32_t *words)
{
	return spirv_op(words) == SpvOpExtInst ||
	       spirv_op(words) == (SpvOp)SPIRV_OP_EXT_INST_WITH_FORWARD_REFS;
}

/* By id: the sets of instructions that change nothing, and the results of their instructions. */
static bool *find_notes(struct span binary)
{
	uint32_t bound = spirv_bound(binary);
	bool *is_note = allocate(bound + 1);

	SPIRV_FOREACH (binary, words) {
		if (spirv_op(words) == SpvOpExtInstImport &&
		    starts_with(words, 2, "NonSemantic.") &&
		    !starts_with(words, 2, PRINTF_INSTRUCTIONS))
			is_note[MIN(words[1], bound)] = true;
		if (is_extended(words) && is_note[MIN(word_at(words, 3), bound)])
			is_note[MIN(word_at(words, 2), bound)] = true;
	}
	return is_note;
}

static bool is_for_tools(SpvDecoration decoration)
{
	return decoration == SpvDecorationUserSemantic ||
	       decoration == SpvDecorationUserTypeGOOGLE ||
	       decoration == SpvDecorationCounterBuffer;
}

static bool reads_images(struct span binary)
{
	SPIRV_FOREACH (binary, words)
		if (spirv_op(words) == SpvOpImageRead)
			return true;
	return false;
}

static bool can_go(struct span binary, const uint32_t *words, const bool *is_note)
{
	uint32_t bound = spirv_bound(binary);

	switch (spirv_op(words)) {
	case SpvOpCapability:
		/* Slang asks for it even if the shader only writes, and some devices lack it. */
		return word_at(words, 1) == SpvCapabilityStorageImageReadWithoutFormat &&
		       !reads_images(binary);
	case SpvOpExtension:
		return starts_with(words, 1, "SPV_GOOGLE_") ||
		       starts_with(words, 1, "SPV_KHR_relaxed_extended_instruction");
	case SpvOpExtInstImport:
	case SpvOpName:
		return is_note[MIN(word_at(words, 1), bound)];
	case SpvOpDecorateId:
	case SpvOpDecorateString:
		return is_for_tools(word_at(words, 2));
	case SpvOpMemberDecorateString:
		return is_for_tools(word_at(words, 3));
	default:
		return is_extended(words) && is_note[MIN(word_at(words, 2), bound)];
	}
}

/* Only the spelling of types depends on the language, and Slang's is HLSL's. */
static SpvSourceLanguage older_language(uint32_t language)
{
	if (language == SPIRV_LANGUAGE_SLANG)
		return SpvSourceLanguageHLSL;
	return language <= SpvSourceLanguageHLSL ? language : SpvSourceLanguageUnknown;
}

bool spirv_strip(struct span binary, struct bytes *out)
{
	if (!is_framed(binary))
		return false;

	bool *is_note = find_notes(binary);
	bytes_append(out, binary.data, SPIRV_HEADER_WORDS * sizeof(uint32_t));
	SPIRV_FOREACH (binary, words) {
		if (can_go(binary, words, is_note))
			continue;
		spirv_copy(out, words);
		if (spirv_op(words) == SpvOpSource && spirv_length(words) > 1)
			((uint32_t *)(out->data + out->size) - spirv_length(words))[1] =
			        older_language(words[1]);
	}
	free(is_note);
	return true;
}
