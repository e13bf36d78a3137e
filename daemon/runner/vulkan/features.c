#include "daemon/runner/vulkan/features.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/ipc/spirv.h"

#define AT(field) offsetof(struct features, field)
#define STRUCTURE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

/* The coarsest that Vulkan allows, for a driver that does not state its own. */
enum { MAX_RANGE_ALIGNMENT = 4 };

static const struct {
	const char *name;
	size_t offset; /* of its features, or 0 if it has none */
	VkStructureType type;
	bool is_in_v13;
} extensions[] = {
        {.name = "VK_EXT_external_memory_host"},
        {.name = "VK_KHR_external_memory_fd"},
        {"VK_EXT_robustness2", AT(robustness), .type = STRUCTURE(ROBUSTNESS_2_FEATURES_EXT)},
        {"VK_EXT_subgroup_size_control", AT(size_control),
         STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES), .is_in_v13 = true},
        {"VK_EXT_shader_atomic_float", AT(atomic_float),
         .type = STRUCTURE(SHADER_ATOMIC_FLOAT_FEATURES_EXT)},
        {"VK_EXT_shader_atomic_float2", AT(atomic_float2),
         .type = STRUCTURE(SHADER_ATOMIC_FLOAT_2_FEATURES_EXT)},
        {"VK_KHR_shader_clock", AT(clock), .type = STRUCTURE(SHADER_CLOCK_FEATURES_KHR)},
        {"VK_NV_cooperative_matrix", AT(cooperative_matrix),
         .type = STRUCTURE(COOPERATIVE_MATRIX_FEATURES_NV)},
        {"VK_KHR_workgroup_memory_explicit_layout", AT(explicit_layout),
         .type = STRUCTURE(WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR)},
        {"VK_KHR_shader_subgroup_uniform_control_flow", AT(uniform_control_flow),
         .type = STRUCTURE(SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR)},
        {.name = "VK_KHR_shader_non_semantic_info", .is_in_v13 = true},
        {.name = "VK_NV_shader_subgroup_partitioned"},
        /* The types of these are numbers from Vulkan's registry. */
        {"VK_EXT_shader_replicated_composites", AT(replicated_composites), .type = 1000564000},
        {"VK_KHR_compute_shader_derivatives", AT(derivatives), .type = 1000201000},
        {"VK_KHR_cooperative_matrix", AT(matrices), .type = 1000506000},
        {"VK_KHR_shader_bfloat16", AT(bfloat16), .type = 1000141000},
        {"VK_KHR_shader_expect_assume", AT(expect_assume), .type = 1000544000},
        {"VK_KHR_shader_float_controls2", AT(float_controls2), .type = 1000528000},
        {"VK_KHR_shader_fma", AT(fma), .type = 1000579000},
        {"VK_KHR_shader_maximal_reconvergence", AT(reconvergence), .type = 1000434000},
        {"VK_KHR_shader_quad_control", AT(quad_control), .type = 1000235000},
        {"VK_KHR_shader_subgroup_rotate", AT(rotate), .type = 1000416000},
        {"VK_NV_cooperative_matrix2", AT(matrices2), .type = 1000593000},
        {"VK_NV_cooperative_vector", AT(cooperative_vector), .type = 1000491000},
        {"VK_NV_shader_atomic_float16_vector", AT(atomic_vectors), .type = 1000563000},
};
_Static_assert(ARRAY_LENGTH(extensions) <= MAX_EXTENSIONS, "a device may have them all");

/* A capability is there if the word at `offset` has a bit of `mask`, or if there is no mask. */
static const struct {
	const char *name;
	size_t offset;
	SpvCapability capability;
	uint32_t mask;
} capabilities[] = {
#define ALWAYS(name)                             \
	{                                        \
#name, 0, SpvCapability##name, 0 \
	}
#define FEATURE(name, field)                                   \
	{                                                      \
#name, AT(field), SpvCapability##name, VK_TRUE \
	}
#define SUBGROUP(name, bit)                                                                 \
	{                                                                                   \
		"GroupNonUniform" #name, AT(subgroup_operations),                           \
		        SpvCapabilityGroupNonUniform##name, VK_SUBGROUP_FEATURE_##bit##_BIT \
	}
#define RECENT(name, number, member, index) \
	{#name, AT(member) + offsetof(struct recent_features, has[index]), number, VK_TRUE},
        ALWAYS(Matrix),
        ALWAYS(Shader),
        ALWAYS(ImageQuery),
        ALWAYS(Image1D),
        ALWAYS(ImageBuffer),
        ALWAYS(Sampled1D),
        ALWAYS(SampledBuffer),
        ALWAYS(DerivativeControl),
        ALWAYS(StorageImageExtendedFormats),
        ALWAYS(DeviceGroup),
        ALWAYS(ShaderNonUniform),
        /* These depend on the width of float, so float_controls.c checks them. */
        ALWAYS(DenormPreserve),
        ALWAYS(DenormFlushToZero),
        ALWAYS(SignedZeroInfNanPreserve),
        ALWAYS(RoundingModeRTE),
        ALWAYS(RoundingModeRTZ),
        FEATURE(Float64, v10.features.shaderFloat64),
        FEATURE(Int64, v10.features.shaderInt64),
        FEATURE(Int16, v10.features.shaderInt16),
        FEATURE(StorageBufferArrayDynamicIndexing,
                v10.features.shaderStorageBufferArrayDynamicIndexing),
        FEATURE(UniformBufferArrayDynamicIndexing,
                v10.features.shaderUniformBufferArrayDynamicIndexing),
        FEATURE(StorageImageArrayDynamicIndexing,
                v10.features.shaderStorageImageArrayDynamicIndexing),
        FEATURE(SampledImageArrayDynamicIndexing,
                v10.features.shaderSampledImageArrayDynamicIndexing),
        FEATURE(ImageCubeArray, v10.features.imageCubeArray),
        FEATURE(SampledCubeArray, v10.features.imageCubeArray),
        FEATURE(ImageGatherExtended, v10.features.shaderImageGatherExtended),
        FEATURE(MinLod, v10.features.shaderResourceMinLod),
        FEATURE(StorageImageReadWithoutFormat, v10.features.shaderStorageImageReadWithoutFormat),
        FEATURE(StorageImageWriteWithoutFormat, v10.features.shaderStorageImageWriteWithoutFormat),
        FEATURE(StorageBuffer16BitAccess, v11.storageBuffer16BitAccess),
        FEATURE(UniformAndStorageBuffer16BitAccess, v11.uniformAndStorageBuffer16BitAccess),
        FEATURE(StoragePushConstant16, v11.storagePushConstant16),
        FEATURE(VariablePointersStorageBuffer, v11.variablePointersStorageBuffer),
        FEATURE(VariablePointers, v11.variablePointers),
        FEATURE(Float16, v12.shaderFloat16),
        FEATURE(Int8, v12.shaderInt8),
        FEATURE(Int64Atomics, v12.shaderBufferInt64Atomics),
        FEATURE(StorageBuffer8BitAccess, v12.storageBuffer8BitAccess),
        FEATURE(UniformAndStorageBuffer8BitAccess, v12.uniformAndStorageBuffer8BitAccess),
        FEATURE(StoragePushConstant8, v12.storagePushConstant8),
        FEATURE(RuntimeDescriptorArray, v12.runtimeDescriptorArray),
        FEATURE(StorageBufferArrayNonUniformIndexing,
                v12.shaderStorageBufferArrayNonUniformIndexing),
        FEATURE(UniformBufferArrayNonUniformIndexing,
                v12.shaderUniformBufferArrayNonUniformIndexing),
        FEATURE(StorageImageArrayNonUniformIndexing, v12.shaderStorageImageArrayNonUniformIndexing),
        FEATURE(SampledImageArrayNonUniformIndexing, v12.shaderSampledImageArrayNonUniformIndexing),
        FEATURE(UniformTexelBufferArrayDynamicIndexing,
                v12.shaderUniformTexelBufferArrayDynamicIndexing),
        FEATURE(StorageTexelBufferArrayDynamicIndexing,
                v12.shaderStorageTexelBufferArrayDynamicIndexing),
        FEATURE(UniformTexelBufferArrayNonUniformIndexing,
                v12.shaderUniformTexelBufferArrayNonUniformIndexing),
        FEATURE(StorageTexelBufferArrayNonUniformIndexing,
                v12.shaderStorageTexelBufferArrayNonUniformIndexing),
        FEATURE(VulkanMemoryModel, v12.vulkanMemoryModel),
        FEATURE(VulkanMemoryModelDeviceScope, v12.vulkanMemoryModelDeviceScope),
        FEATURE(PhysicalStorageBufferAddresses, v12.bufferDeviceAddress),
        FEATURE(DotProduct, v13.shaderIntegerDotProduct),
        FEATURE(DotProductInputAll, v13.shaderIntegerDotProduct),
        FEATURE(DotProductInput4x8Bit, v13.shaderIntegerDotProduct),
        FEATURE(DotProductInput4x8BitPacked, v13.shaderIntegerDotProduct),
        FEATURE(AtomicFloat32AddEXT, atomic_float.shaderBufferFloat32AtomicAdd),
        FEATURE(AtomicFloat64AddEXT, atomic_float.shaderBufferFloat64AtomicAdd),
        FEATURE(AtomicFloat16AddEXT, atomic_float2.shaderBufferFloat16AtomicAdd),
        FEATURE(AtomicFloat32MinMaxEXT, atomic_float2.shaderBufferFloat32AtomicMinMax),
        FEATURE(AtomicFloat16MinMaxEXT, atomic_float2.shaderBufferFloat16AtomicMinMax),
        FEATURE(AtomicFloat64MinMaxEXT, atomic_float2.shaderBufferFloat64AtomicMinMax),
        FEATURE(ShaderClockKHR, clock.shaderSubgroupClock),
        FEATURE(CooperativeMatrixNV, cooperative_matrix.cooperativeMatrix),
        FEATURE(WorkgroupMemoryExplicitLayoutKHR, explicit_layout.workgroupMemoryExplicitLayout),
        SUBGROUP(, BASIC),
        SUBGROUP(Vote, VOTE),
        SUBGROUP(Arithmetic, ARITHMETIC),
        SUBGROUP(Ballot, BALLOT),
        SUBGROUP(Shuffle, SHUFFLE),
        SUBGROUP(ShuffleRelative, SHUFFLE_RELATIVE),
        SUBGROUP(Clustered, CLUSTERED),
        SUBGROUP(Quad, QUAD),
        {"GroupNonUniformPartitionedNV", AT(subgroup_operations),
         SpvCapabilityGroupNonUniformPartitionedNV, VK_SUBGROUP_FEATURE_PARTITIONED_BIT_NV},
        SPIRV_RECENT_CAPABILITIES(RECENT)};

static void chain(void **head, void *member, VkStructureType type)
{
	*(VkBaseOutStructure *)member = (VkBaseOutStructure){type, *head};
	*head = member;
}

static void find_extensions(VkPhysicalDevice physical, struct features *features)
{
	uint32_t count = 0;

	vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
	VkExtensionProperties *present = allocate(count * sizeof(*present));
	vkEnumerateDeviceExtensionProperties(physical, NULL, &count, present);
	for (size_t i = 0; i < ARRAY_LENGTH(extensions); i++) {
		if (extensions[i].is_in_v13 && features->v13.sType)
			continue;
		for (uint32_t j = 0; j < count; j++) {
			if (strcmp(present[j].extensionName, extensions[i].name) != 0)
				continue;
			features->extensions[features->n_extensions++] = extensions[i].name;
			if (extensions[i].offset)
				chain(&features->v10.pNext, (char *)features + extensions[i].offset,
				      extensions[i].type);
			break;
		}
	}
	free(present);
}

static void query_properties(VkPhysicalDevice physical, struct features *features)
{
	VkPhysicalDeviceProperties2 properties = {.sType = STRUCTURE(PROPERTIES_2)};
	VkPhysicalDeviceVulkan11Properties v11 = {0};
	VkPhysicalDeviceRobustness2PropertiesEXT robustness = {
	        .robustStorageBufferAccessSizeAlignment = MAX_RANGE_ALIGNMENT};

	chain(&properties.pNext, &v11, STRUCTURE(VULKAN_1_1_PROPERTIES));
	chain(&properties.pNext, &features->float_controls, STRUCTURE(FLOAT_CONTROLS_PROPERTIES));
	if (features->robustness.sType)
		chain(&properties.pNext, &robustness, STRUCTURE(ROBUSTNESS_2_PROPERTIES_EXT));
	if (features->v13.sType || features->size_control.sType)
		chain(&properties.pNext, &features->subgroup_sizes,
		      STRUCTURE(SUBGROUP_SIZE_CONTROL_PROPERTIES));
	vkGetPhysicalDeviceProperties2(physical, &properties);
	features->subgroup_operations = v11.subgroupSupportedOperations;
	features->range_alignment = MAX(robustness.robustStorageBufferAccessSizeAlignment, 1);
}

void features_query(VkPhysicalDevice physical, struct features *features)
{
	VkPhysicalDeviceProperties basics;

	vkGetPhysicalDeviceProperties(physical, &basics);
	*features = (struct features){.v10.sType = STRUCTURE(FEATURES_2)};
	chain(&features->v10.pNext, &features->v11, STRUCTURE(VULKAN_1_1_FEATURES));
	chain(&features->v10.pNext, &features->v12, STRUCTURE(VULKAN_1_2_FEATURES));
	if (basics.apiVersion >= VK_API_VERSION_1_3)
		chain(&features->v10.pNext, &features->v13, STRUCTURE(VULKAN_1_3_FEATURES));
	find_extensions(physical, features);
	vkGetPhysicalDeviceFeatures2(physical, &features->v10);
	query_properties(physical, features);
	features->size_control.subgroupSizeControl |= features->v13.subgroupSizeControl;
	features->size_control.computeFullSubgroups |= features->v13.computeFullSubgroups;
	/* Debugging aids that slow a driver down. */
	features->v12.bufferDeviceAddressCaptureReplay = VK_FALSE;
	features->v12.bufferDeviceAddressMultiDevice = VK_FALSE;
}

static bool admit_capability(const struct features *features, SpvCapability capability,
                             struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(capabilities); i++) {
		uint32_t word;

		if (capabilities[i].capability != capability)
			continue;
		memcpy(&word, (const char *)features + capabilities[i].offset, sizeof(word));
		return !capabilities[i].mask || (word & capabilities[i].mask) ||
		       error_set(err, ERR_UNSUPPORTED,
		                 "the shader needs the capability %s, which this device lacks",
		                 capabilities[i].name);
	}
	return error_set(
	        err, ERR_UNSUPPORTED,
	        "the shader needs SPIR-V's capability number %u, which gpud does not enable",
	        capability);
}

bool features_admit(const struct features *features, struct span spirv, struct error *err)
{
	SPIRV_FOREACH (spirv, instruction) {
		if (spirv_op(instruction) == SpvOpCapability &&
		    !admit_capability(features, instruction[1], err))
			return false;
		if (spirv_asks_to_reconverge(instruction) && !features->reconvergence.has[0])
			return error_set(
			        err, ERR_UNSUPPORTED,
			        "the shader needs maximal reconvergence, which this device lacks");
	}
	return true;
}
