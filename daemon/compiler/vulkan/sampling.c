/* Follows each sampling instruction back to the variables that its image and sampler came from. */
#include <stdlib.h>

#include "daemon/compiler/vulkan/image.h"

/* What is done with `value` is done with `source`. */
struct link {
	uint32_t value;
	uint32_t source;
};

struct tracer {
	const struct spirv_module *module;
	const uint32_t **results; /* by id: the instructions that have a typed result */
	struct bytes links;
	uint8_t *sampling;
};

static void add_link(struct tracer *tracer, uint32_t value, uint32_t source)
{
	bytes_append(&tracer->links, &(struct link){value, source}, sizeof(struct link));
}

static void link_call(struct tracer *tracer, const uint32_t *call)
{
	const uint32_t *words = tracer->results[call[3]];

	add_link(tracer, call[2], call[3]);
	for (uint32_t i = 4; i < spirv_length(call); words += spirv_length(words))
		if (spirv_op(words) == SpvOpFunctionParameter)
			add_link(tracer, words[2], call[i++]);
}

static void note_sample(const struct tracer *tracer, const uint32_t *sample, uint8_t sampling)
{
	const uint32_t *const *types = tracer->module->definitions;
	const uint32_t *image = types[types[tracer->results[sample[3]][1]][2]];

	if (image[IMAGE_DIM] > SpvDim2D || image[IMAGE_ARRAYED])
		sampling |= SAMPLING_NEEDS_NORMALIZED;
	if (spirv_op(types[image[IMAGE_CHANNEL]]) == SpvOpTypeInt)
		sampling |= SAMPLING_OF_INTEGERS;
	tracer->sampling[sample[3]] |= SAMPLING_OCCURS | sampling;
}

static void trace(struct tracer *tracer, const uint32_t *words, uint32_t function)
{
	enum { IMAGE_OPERANDS = 5 };
	const uint32_t not_plain = SpvImageOperandsGradMask | SpvImageOperandsConstOffsetMask |
	                           SpvImageOperandsOffsetMask;

	switch (spirv_op(words)) {
	case SpvOpLoad:
	case SpvOpAccessChain:
	case SpvOpInBoundsAccessChain:
	case SpvOpCompositeExtract:
	case SpvOpCopyObject:
	case SpvOpImage:
		add_link(tracer, words[2], words[3]);
		break;
	case SpvOpSampledImage:
	case SpvOpSelect:
	case SpvOpPhi:
		for (uint32_t i = 3; i < spirv_length(words); i++)
			add_link(tracer, words[2], words[i]);
		break;
	case SpvOpStore:
		add_link(tracer, words[1], words[2]);
		break;
	case SpvOpFunctionCall:
		link_call(tracer, words);
		break;
	case SpvOpReturnValue:
		add_link(tracer, function, words[1]);
		break;
	case SpvOpImageSampleExplicitLod:
		note_sample(tracer, words,
		            words[IMAGE_OPERANDS] & not_plain ? SAMPLING_NEEDS_NORMALIZED : 0);
		break;
	case SpvOpImageSampleImplicitLod:
	case SpvOpImageSampleProjImplicitLod:
	case SpvOpImageSampleProjExplicitLod:
	case SpvOpImageGather:
	case SpvOpImageQueryLod:
		note_sample(tracer, words, SAMPLING_NEEDS_NORMALIZED);
		break;
	case SpvOpImageSampleDrefImplicitLod:
	case SpvOpImageSampleDrefExplicitLod:
	case SpvOpImageSampleProjDrefImplicitLod:
	case SpvOpImageSampleProjDrefExplicitLod:
	case SpvOpImageDrefGather:
		note_sample(tracer, words, SAMPLING_COMPARES);
		break;
	default:
		break;
	}
}

/* Values mostly come after their sources, so going backwards settles a whole function at once. */
static bool spread(const struct tracer *tracer)
{
	const struct link *links = (const struct link *)tracer->links.data;
	uint8_t *sampling = tracer->sampling;
	bool has_spread = false;

	for (size_t i = tracer->links.size / sizeof(*links); i--;) {
		has_spread |= sampling[links[i].value] & ~sampling[links[i].source];
		sampling[links[i].source] |= sampling[links[i].value];
	}
	return has_spread;
}

const uint8_t *find_sampling(const struct spirv_module *module)
{
	uint32_t bound = spirv_bound(module->binary);
	struct tracer tracer = {module, module_find_results(module),
	                        .sampling = ARENA_NEW(module->arena, uint8_t, bound)};
	uint32_t function = 0;

	SPIRV_FOREACH (module->binary, words) {
		if (spirv_op(words) == SpvOpFunction)
			function = words[2];
		trace(&tracer, words, function);
	}
	while (spread(&tracer))
		continue;
	bytes_free(&tracer.links);
	free(tracer.results);
	return tracer.sampling;
}
