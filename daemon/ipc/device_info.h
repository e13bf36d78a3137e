/* A device as one API sees it. */
#pragma once

#include "base/base.h"
#include "protocol/uuid.h"

enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086 };

struct device_info {
	uint8_t uuid[UUID_SIZE];
	char name[256];
	uint32_t kind;   /* enum device_kind */
	uint32_t vendor; /* its PCI id */
	uint32_t is_integrated;
	uint32_t is_exclusive;   /* it admits one process at a time */
	uint32_t lacks_compiler; /* so only code that comes compiled can run */
	/* What to compile for: CUDA's compute capability (90 for 9.0) or Vulkan's version (13). */
	uint32_t target;
	uint32_t multiprocessors; /* 0 if unknown */
	uint32_t has_float64;
	uint32_t warp_size;
	uint32_t max_threads; /* in one block */
	uint32_t max_block[3];
	uint32_t max_grid[3];
	uint32_t max_shared_bytes; /* static and dynamic together */
	uint32_t max_value_bytes;  /* of a kernel's parameters, or a shader's push constants */
	uint32_t offset_alignment; /* in bytes, of where an argument starts in its buffer */
	uint64_t max_buffer_bytes;
	uint64_t memory_bytes;
};

/* For one that came from a child. */
bool device_info_is_valid(const struct device_info *info);
