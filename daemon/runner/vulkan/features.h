/* What a device can do. All of it is switched on, and shaders are checked against it,
 * because a driver runs a capability that it lacks to a wrong result. */
#pragma once

#include <vulkan/vulkan.h>

#include "base/error.h"

enum { MAX_EXTENSIONS = 32 };

/* The features of an extension that is newer than Debian 12's headers. */
struct recent_features {
	VkStructureType sType;
	void *pNext;
	VkBool32 has[7];
};

/* Its structs point at each other, so it must not move. */
struct features {
	VkPhysicalDeviceFeatures2 v10;
	VkPhysicalDeviceVulkan11Features v11;
	VkPhysicalDeviceVulkan12Features v12;
	VkPhysicalDeviceVulkan13Features v13;
	VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float;
	VkPhysicalDeviceShaderAtomicFloat2FeaturesEXT atomic_float2;
	VkPhysicalDeviceShaderClockFeaturesKHR clock;
	VkPhysicalDeviceCooperativeMatrixFeaturesNV cooperative_matrix;
	VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR explicit_layout;
	VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR uniform_control_flow;
	struct recent_features atomic_vectors, bfloat16, cooperative_vector, derivatives,
	        expect_assume, float_controls2, fma, matrices, matrices2, quad_control,
	        reconvergence, replicated_composites, rotate;
	VkPhysicalDeviceRobustness2FeaturesEXT robustness;
	VkPhysicalDeviceSubgroupSizeControlFeatures size_control; /* also where v13 has it */
	VkPhysicalDeviceSubgroupSizeControlProperties subgroup_sizes;
	VkPhysicalDeviceFloatControlsProperties float_controls;
	VkSubgroupFeatureFlags subgroup_operations;
	uint32_t range_alignment; /* to which the driver may round up a storage buffer's size */
	const char *extensions[MAX_EXTENSIONS];
	uint32_t n_extensions;
};

void features_query(VkPhysicalDevice physical, struct features *features);
bool features_admit(const struct features *features, struct span spirv, struct error *err);
