#include "protocol/uuid.h"

#include <stdio.h>
#include <string.h>

enum device_kind device_kind_of_cuda_name(const char *name)
{
	return strstr(name, " MIG ") ? DEVICE_MIG : DEVICE_GPU;
}

void uuid_spell(enum device_kind kind, const uint8_t uuid[UUID_SIZE], char text[UUID_TEXT_SIZE])
{
	static const char *const tags[] = {
	        [DEVICE_GPU] = "GPU-", [DEVICE_MIG] = "MIG-", [DEVICE_CPU] = ""};
	char *end = stpcpy(text, tags[kind]);

	for (size_t i = 0; i < UUID_SIZE; i++) {
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*end++ = '-';
		end += snprintf(end, 3, "%02x", uuid[i]);
	}
}
