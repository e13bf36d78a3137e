/* What SPIR-V has gained since Debian 12's headers and tools were made. */
#pragma once

/* For each capability: its name, its number, and the Vulkan feature that allows it. That is a
 * member of struct features, and an index among that member's booleans. */
#define SPIRV_RECENT_CAPABILITIES(X)                                   \
	X(QuadControlKHR, 5087, quad_control, 0)                       \
	X(BFloat16TypeKHR, 5116, bfloat16, 0)                          \
	X(BFloat16DotProductKHR, 5117, bfloat16, 1)                    \
	X(BFloat16CooperativeMatrixKHR, 5118, bfloat16, 2)             \
	X(ComputeDerivativeGroupQuadsKHR, 5288, derivatives, 0)        \
	X(ComputeDerivativeGroupLinearKHR, 5350, derivatives, 1)       \
	X(CooperativeVectorNV, 5394, cooperative_vector, 0)            \
	X(AtomicFloat16VectorNV, 5404, atomic_vectors, 0)              \
	X(CooperativeMatrixReductionsNV, 5430, matrices2, 2)           \
	X(CooperativeMatrixConversionsNV, 5431, matrices2, 3)          \
	X(CooperativeMatrixPerElementOperationsNV, 5432, matrices2, 4) \
	X(CooperativeMatrixTensorAddressingNV, 5433, matrices2, 5)     \
	X(CooperativeMatrixBlockLoadsNV, 5434, matrices2, 6)           \
	X(CooperativeVectorTrainingNV, 5435, cooperative_vector, 1)    \
	X(TensorAddressingNV, 5439, matrices2, 5)                      \
	X(ExpectAssumeKHR, 5629, expect_assume, 0)                     \
	X(CooperativeMatrixKHR, 6022, matrices, 0)                     \
	X(ReplicatedCompositesEXT, 6024, replicated_composites, 0)     \
	X(GroupNonUniformRotateKHR, 6026, rotate, 0)                   \
	X(FloatControls2, 6029, float_controls2, 0)                    \
	X(FMAKHR, 6030, fma, 1)

enum {
	SPIRV_LANGUAGE_SLANG = 11,
	SPIRV_OP_EXT_INST_WITH_FORWARD_REFS = 4433,
	SPIRV_MODE_MAXIMALLY_RECONVERGES = 6023,
};
