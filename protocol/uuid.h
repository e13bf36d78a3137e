/* A device's UUID as nvidia-smi spells it. Clients and the daemon find the same device by it. */
#pragma once

#include <stdint.h>

enum { UUID_SIZE = 16, UUID_TEXT_SIZE = sizeof("GPU-") + 36 };

enum device_kind {
	DEVICE_GPU,
	DEVICE_MIG,
	DEVICE_CPU,
	DEVICE_UNFIT, /* a GPU without Vulkan 1.2 or without compute; it has only a name */
	DEVICE_N_KINDS,
};

enum device_kind device_kind_of_cuda_name(const char *name);
void uuid_spell(enum device_kind kind, const uint8_t uuid[UUID_SIZE], char text[UUID_TEXT_SIZE]);
