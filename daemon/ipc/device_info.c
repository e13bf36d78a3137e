#include "daemon/ipc/device_info.h"

#include <string.h>

bool device_info_is_valid(const struct device_info *info)
{
	bool has_limits = info->warp_size > 0 && info->max_threads > 0 && info->max_grid[0] > 0 &&
	                  info->offset_alignment > 0;

	return info->kind < DEVICE_N_KINDS && memchr(info->name, '\0', sizeof(info->name)) &&
	       (has_limits || info->kind == DEVICE_UNFIT);
}
