#include "daemon/schedule/devices.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <utlist.h>

enum { RANK_DISCRETE, RANK_INTEGRATED, RANK_CPU };

const struct device_info *device_info(const struct device *device)
{
	return &device->views[device->has_api[API_CUDA] ? API_CUDA : API_VULKAN];
}

static bool is_cpu(const struct device *device)
{
	return device_info(device)->kind == DEVICE_CPU;
}

static int rank(const struct device *device)
{
	if (is_cpu(device))
		return RANK_CPU;
	return device_info(device)->is_integrated ? RANK_INTEGRATED : RANK_DISCRETE;
}

static int compare_devices(const struct device *a, const struct device *b)
{
	return rank(a) != rank(b) ? rank(a) - rank(b) : strcmp(a->uuid, b->uuid);
}

void device_set_failure(struct device *device, const struct error *err)
{
	free(device->failure);
	device->failure = err ? string_copy(err->message) : NULL;
}

void devices_note_missing(struct devices *devices, const char *format, ...)
{
	struct bytes reason = {0};
	va_list arguments;

	va_start(arguments, format);
	bytes_vprintf(&reason, format, arguments);
	va_end(arguments);
	free(devices->missing_gpu);
	devices->missing_gpu = reason.data;
}

bool devices_have_gpu(const struct devices *devices)
{
	return devices->list && !is_cpu(devices->list);
}

void devices_add(struct devices *devices, enum api api, const struct device_info *info)
{
	struct device *device = devices->list;

	if (info->kind == DEVICE_UNFIT) {
		devices_note_missing(devices, "%s has no compute queue of Vulkan 1.2 or later",
		                     info->name);
		return;
	}
	while (device && memcmp(device_info(device)->uuid, info->uuid, UUID_SIZE) != 0)
		device = device->next;
	if (!device) {
		device = allocate(sizeof(*device));
		device->served = !devices->restricted;
		DL_APPEND(devices->list, device);
	}
	if (!device->has_api[api])
		device->views[api] = *info;
	device->has_api[api] = true;
	uuid_spell(device_info(device)->kind, device_info(device)->uuid, device->uuid);
	DL_SORT(devices->list, compare_devices);
}

static void device_free(struct device *device)
{
	free(device->failure);
	free(device);
}

static bool is_shown_by_cuda(const struct devices *devices, const struct device *device)
{
	for (size_t at = 0; at < devices->refused.size; at += UUID_SIZE)
		if (!memcmp(devices->refused.data + at, device_info(device)->uuid, UUID_SIZE))
			return true;
	return device->has_api[API_CUDA];
}

void devices_hide_cards_without_cuda(struct devices *devices)
{
	struct device *device;
	struct device *next;

	DL_FOREACH_SAFE (devices->list, device, next) {
		if (device_info(device)->vendor == VENDOR_NVIDIA &&
		    !is_shown_by_cuda(devices, device)) {
			devices_note_missing(devices,
			                     "%s is hidden, since CUDA_VISIBLE_DEVICES is set and "
			                     "CUDA does not show the card",
			                     device_info(device)->name);
			DL_DELETE(devices->list, device);
			device_free(device);
		}
	}
}

static const char *skip_tag(const char *uuid)
{
	return !strncasecmp(uuid, "GPU-", 4) || !strncasecmp(uuid, "MIG-", 4) ? uuid + 4 : uuid;
}

static bool has_prefix(const struct device *device, const char *prefix)
{
	const char *digit = skip_tag(device->uuid);

	for (prefix = skip_tag(prefix); *prefix; prefix++) {
		if (*prefix == '-')
			continue;
		digit += *digit == '-';
		if (tolower((unsigned char)*prefix) != *digit++)
			return false;
	}
	return true;
}

/* Ends the error's message with what there is to choose from. */
static struct device *list_choices(const struct devices *devices, struct error *err)
{
	const char *separator = "; the devices are ";
	struct bytes text = {0};
	const struct device *device;

	bytes_append_string(&text, err->message);
	for (enum api api = 0; api < API_COUNT; api++)
		if (devices->api_failure[api])
			bytes_printf(&text, "; %s failed to start: %s", api_names[api],
			             devices->api_failure[api]);
	if (devices->missing_gpu)
		bytes_printf(&text, "; %s", devices->missing_gpu);
	DL_FOREACH (devices->list, device) {
		if (!device->served)
			continue;
		bytes_printf(&text, "%s%s (%s", separator, device->uuid, device_info(device)->name);
		for (enum api api = 0; api < API_COUNT; api++)
			if (device->has_api[api])
				bytes_printf(&text, ", %s", api_names[api]);
		bytes_append_string(&text, ")");
		separator = ", ";
	}
	error_format(err, err->kind, "%s%s", text.data,
	             *separator == ';' ? "; there are no devices" : "");
	bytes_free(&text);
	return NULL;
}

static struct device *find_by_prefix(const struct devices *devices, const char *prefix,
                                     struct error *err)
{
	struct device *found = NULL;
	struct device *device;
	size_t matches = 0;

	DL_FOREACH (devices->list, device) {
		if (device->served && has_prefix(device, prefix)) {
			found = device;
			matches++;
		}
	}
	if (matches == 1)
		return found;
	if (matches)
		error_format(err, ERR_NO_DEVICE,
		             "%zu devices have the UUID prefix \"%.64s\"; give more of it", matches,
		             prefix);
	else
		error_format(err, ERR_NO_DEVICE, "no device has the UUID prefix \"%.64s\"", prefix);
	return list_choices(devices, err);
}

bool devices_restrict(struct devices *devices, char *const *prefixes, size_t count,
                      struct error *err)
{
	struct device *device;

	for (size_t i = 0; i < count; i++)
		if (!find_by_prefix(devices, prefixes[i], err))
			return false;
	devices->restricted = true;
	DL_FOREACH (devices->list, device) {
		device->served = false;
		for (size_t i = 0; i < count; i++)
			device->served |= has_prefix(device, prefixes[i]);
	}
	return true;
}

/* A GPU that is hidden or failing still counts, so that its jobs do not slip to a CPU unnoticed. */
static bool cpus_serve(const struct devices *devices)
{
	return devices->restricted || !(devices_have_gpu(devices) || devices->missing_gpu ||
	                                devices->api_failure[API_CUDA]);
}

bool device_can_compile(const struct device *device, enum api api)
{
	return device->has_api[api] && !device->views[api].lacks_compiler;
}

/* For a job that either API can run. If neither can compile it, CUDA's error says why. */
static enum api best_api(const struct device *device)
{
	return device_can_compile(device, API_CUDA) || !device->has_api[API_VULKAN] ? API_CUDA
	                                                                            : API_VULKAN;
}

/* Waiting for a discrete GPU is quicker than running on an integrated one. Devices that the daemon
 * was given by name are all meant to work. */
static bool is_better(const struct devices *devices, enum api api, const struct device *a,
                      const struct device *b)
{
	if (device_can_compile(a, api) != device_can_compile(b, api))
		return device_can_compile(a, api);
	if (!a->failure != !b->failure)
		return !a->failure;
	if (rank(a) != rank(b) && !devices->restricted)
		return rank(a) < rank(b);
	return a->n_jobs < b->n_jobs;
}

static struct device *least_busy(const struct devices *devices, enum api api)
{
	struct device *best = NULL;
	struct device *device;

	DL_FOREACH (devices->list, device)
		if (device->served && device->has_api[api] &&
		    (!is_cpu(device) || cpus_serve(devices)) &&
		    (!best || is_better(devices, api, device, best)))
			best = device;
	return best;
}

static struct device *place_by_prefix(const struct devices *devices, const char *prefix,
                                      enum api *api, struct error *err)
{
	struct device *device = find_by_prefix(devices, prefix, err);

	if (device && *api == API_ANY)
		*api = best_api(device);
	if (device && !device->has_api[*api]) {
		error_format(err, ERR_NO_DEVICE, "%s cannot run %s", device->uuid, api_names[*api]);
		device = list_choices(devices, err);
	}
	if (!device)
		error_format_path(err, "device");
	return device;
}

static struct device *place_on_any_api(const struct devices *devices, enum api *api)
{
	struct device *device = least_busy(devices, API_CUDA);

	if (!device || !device_can_compile(device, API_CUDA))
		device = least_busy(devices, API_VULKAN) ?: device;
	if (device)
		*api = best_api(device);
	return device;
}

struct device *devices_place(const struct devices *devices, const char *prefix, enum api *api,
                             struct error *err)
{
	if (prefix)
		return place_by_prefix(devices, prefix, api, err);

	struct device *device =
	        *api == API_ANY ? place_on_any_api(devices, api) : least_busy(devices, *api);
	if (device)
		return device;

	bool skipped_cpu = *api != API_CUDA && devices->list && is_cpu(devices->list->prev) &&
	                   devices->list->prev->served;
	error_format(err, ERR_NO_DEVICE, "no %s can run %s%s", skipped_cpu ? "GPU" : "device",
	             *api == API_ANY ? "jobs" : api_names[*api],
	             skipped_cpu ? ", and a CPU device serves only if `device` names it" : "");
	return list_choices(devices, err);
}

void devices_free(struct devices *devices)
{
	struct device *device;
	struct device *next;

	DL_FOREACH_SAFE (devices->list, device, next)
		device_free(device);
	for (enum api api = 0; api < API_COUNT; api++)
		free(devices->api_failure[api]);
	free(devices->missing_gpu);
	bytes_free(&devices->refused);
	*devices = (struct devices){0};
}
