/* A library that is preloaded into runners, to make a Vulkan driver behave as others are known to.
 * $QUIRKS lists the behaviours, by the names that has_quirk() is given below. Of two devices,
 * $QUIRKS_CPU names one that stays a CPU, and $QUIRKS_INTEGRATED one that is an integrated GPU.
 * $QUIRKS_UUID makes a device the card that cuda/driver.c shows. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#include "daemon/ipc/device_info.h"
#include "daemon/ipc/spirv.h"

#define REAL(function) ((PFN_##function)dlsym(RTLD_NEXT, #function))

enum { RANGE_ALIGNMENT = 4 };

static bool has_quirk(const char *name)
{
	return strstr(getenv("QUIRKS") ?: "", name);
}

static void *find_in_chain(const void *chain, VkStructureType type)
{
	VkBaseOutStructure *member = (VkBaseOutStructure *)chain;

	while (member && member->sType != type)
		member = member->pNext;
	return member;
}

#define FIND(chain, name) find_in_chain(chain, VK_STRUCTURE_TYPE_##name)

static void change_properties(VkPhysicalDeviceProperties *properties)
{
	if (strcmp(properties->deviceName, getenv("QUIRKS_CPU") ?: "") == 0)
		return;
	if (has_quirk("discrete"))
		properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
	if (strcmp(properties->deviceName, getenv("QUIRKS_INTEGRATED") ?: "") == 0)
		properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
	if (has_quirk("nvidia"))
		properties->vendorID = VENDOR_NVIDIA;
	if (has_quirk("vulkan_1_1"))
		properties->apiVersion = VK_API_VERSION_1_1;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice physicalDevice,
                                   VkPhysicalDeviceProperties *pProperties)
{
	REAL(vkGetPhysicalDeviceProperties)(physicalDevice, pProperties);
	change_properties(pProperties);
}

/* As RADV has them, which can only set float16 and float64 together. */
static void claim_float_controls(VkPhysicalDeviceFloatControlsProperties *floats)
{
	floats->denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY;
	floats->shaderDenormPreserveFloat16 = floats->shaderDenormFlushToZeroFloat16 = true;
	floats->shaderDenormPreserveFloat32 = floats->shaderDenormFlushToZeroFloat32 = true;
	floats->shaderDenormPreserveFloat64 = floats->shaderDenormFlushToZeroFloat64 = true;
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice physicalDevice,
                                    VkPhysicalDeviceProperties2 *pProperties)
{
	VkPhysicalDeviceRobustness2PropertiesEXT *robustness =
	        FIND(pProperties, PHYSICAL_DEVICE_ROBUSTNESS_2_PROPERTIES_EXT);
	VkPhysicalDeviceFloatControlsProperties *floats =
	        FIND(pProperties, PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
	VkPhysicalDeviceVulkan11Properties *v11 =
	        FIND(pProperties, PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
	const char *uuid = getenv("QUIRKS_UUID");

	REAL(vkGetPhysicalDeviceProperties2)(physicalDevice, pProperties);
	if (v11 && uuid)
		memset(v11->deviceUUID, (int)strtol(uuid, NULL, 16), VK_UUID_SIZE);
	change_properties(&pProperties->properties);
	if (robustness && has_quirk("rounds_ranges"))
		robustness->robustStorageBufferAccessSizeAlignment = RANGE_ALIGNMENT;
	if (floats && has_quirk("float_controls"))
		claim_float_controls(floats);
}

void vkGetPhysicalDeviceFeatures(VkPhysicalDevice physicalDevice,
                                 VkPhysicalDeviceFeatures *pFeatures)
{
	REAL(vkGetPhysicalDeviceFeatures)(physicalDevice, pFeatures);
	pFeatures->shaderFloat64 &= !has_quirk("no_float64");
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice physicalDevice,
                                  VkPhysicalDeviceFeatures2 *pFeatures)
{
	VkPhysicalDeviceRobustness2FeaturesEXT *robustness =
	        FIND(pFeatures, PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT);

	REAL(vkGetPhysicalDeviceFeatures2)(physicalDevice, pFeatures);
	pFeatures->features.shaderFloat64 &= !has_quirk("no_float64");
	if (robustness)
		robustness->nullDescriptor &= !has_quirk("no_null_descriptors");
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *pAllocateInfo,
                          const VkAllocationCallbacks *pAllocator, VkDeviceMemory *pMemory)
{
	const VkImportMemoryHostPointerInfoEXT *import =
	        FIND(pAllocateInfo, IMPORT_MEMORY_HOST_POINTER_INFO_EXT);

	/* Like i915. This changes nothing, but crashes on a page that is read-only. */
	if (import && has_quirk("pins_for_writing"))
		atomic_fetch_add((volatile atomic_char *)import->pHostPointer, 0);
	return REAL(vkAllocateMemory)(device, pAllocateInfo, pAllocator, pMemory);
}

void vkGetPhysicalDeviceFormatProperties(VkPhysicalDevice physicalDevice, VkFormat format,
                                         VkFormatProperties *pFormatProperties)
{
	REAL(vkGetPhysicalDeviceFormatProperties)(physicalDevice, format, pFormatProperties);
	if (format == VK_FORMAT_R32_SFLOAT && has_quirk("no_float32_filter"))
		pFormatProperties->optimalTilingFeatures &=
		        ~VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT;
}

/* The runner writes one descriptor at a time. */
void vkUpdateDescriptorSets(VkDevice device, uint32_t descriptorWriteCount,
                            const VkWriteDescriptorSet *pDescriptorWrites,
                            uint32_t descriptorCopyCount,
                            const VkCopyDescriptorSet *pDescriptorCopies)
{
	VkWriteDescriptorSet write = *pDescriptorWrites;
	VkDescriptorBufferInfo buffer = *write.pBufferInfo;

	if (descriptorWriteCount != 1 || write.descriptorCount != 1)
		abort();
	if (buffer.buffer && has_quirk("rounds_ranges"))
		buffer.range = roundup(buffer.range, RANGE_ALIGNMENT);
	write.pBufferInfo = &buffer;
	REAL(vkUpdateDescriptorSets)(device, 1, &write, descriptorCopyCount, pDescriptorCopies);
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *pCreateInfo,
                              const VkAllocationCallbacks *pAllocator,
                              VkShaderModule *pShaderModule)
{
	struct span code = {pCreateInfo->pCode, pCreateInfo->codeSize};

	SPIRV_FOREACH (code, words)
		if (has_quirk("reports") && spirv_op(words) == SpvOpExecutionMode &&
		    words[2] == SpvExecutionModeDenormPreserve)
			fprintf(stderr, "quirks: keeps denormals of %u bits\n", words[3]);
	return REAL(vkCreateShaderModule)(device, pCreateInfo, pAllocator, pShaderModule);
}

VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache pipelineCache,
                                  uint32_t createInfoCount,
                                  const VkComputePipelineCreateInfo *pCreateInfos,
                                  const VkAllocationCallbacks *pAllocator, VkPipeline *pPipelines)
{
	const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *required = FIND(
	        &pCreateInfos->stage, PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
	bool is_full = pCreateInfos->stage.flags &
	               VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

	if (has_quirk("reports"))
		fprintf(stderr, "quirks: %s subgroups of %u\n", is_full ? "full" : "any",
		        required ? required->requiredSubgroupSize : 0);
	return REAL(vkCreateComputePipelines)(device, pipelineCache, createInfoCount, pCreateInfos,
	                                      pAllocator, pPipelines);
}
