#include "daemon/schedule/discovery.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/loop/log.h"
#include "daemon/schedule/hardware.h"

#define RETRY_INTERVAL_NS (10 * NS_PER_S)

static void log_devices(const struct devices *devices)
{
	const struct device *device;

	DL_FOREACH (devices->list, device)
		if (device->served)
			log_event("found %s: %s", device->uuid, device_info(device)->name);
	if (!devices->list)
		log_event("found no devices");
	if (devices->missing_gpu)
		log_event("%s", devices->missing_gpu);
}

/* Drivers say nothing of a card that they cannot open, or were not installed for. Whoever lists
 * Vulkan's drivers by hand has left the others out on purpose. */
static void look_for_missing_gpu(struct devices *devices)
{
	if (devices_have_gpu(devices) || devices->missing_gpu || getenv("VK_DRIVER_FILES") ||
	    getenv("VK_ICD_FILENAMES"))
		return;
	/* That is the likely cause, and it already keeps jobs off the CPU. A retry looks again. */
	if (devices->api_failure[API_CUDA])
		return;

	char *place = hardware_find_gpu();
	if (place)
		devices_note_missing(
		        devices, "neither CUDA nor Vulkan shows the GPU at %s: %s", place,
		        getenv("CUDA_VISIBLE_DEVICES")
		                ? "check CUDA_VISIBLE_DEVICES, and its driver"
		                : "check its driver, and the daemon's access to its files in /dev");
	free(place);
}

static void complete(struct discovery *discovery)
{
	struct error err;

	if (discovery->n_prefixes && !devices_restrict(&discovery->devices, discovery->prefixes,
	                                               discovery->n_prefixes, &err)) {
		discovery->completed(discovery, &err);
		return;
	}
	discovery->is_complete = true;
	log_devices(&discovery->devices);
	discovery->completed(discovery, NULL);
}

static void record_answer(struct discovery *discovery, enum api api, const struct error *err)
{
	bool all_answered = true;

	free(discovery->devices.api_failure[api]);
	discovery->devices.api_failure[api] = err ? string_copy(err->message) : NULL;
	discovery->states[api] = DISCOVERY_ANSWERED;
	for (enum api other = 0; other < API_COUNT; other++)
		all_answered &= discovery->states[other] == DISCOVERY_ANSWERED;
	/* Also after a retry, which lists the hidden cards again. */
	if (all_answered || discovery->is_complete) {
		if (getenv("CUDA_VISIBLE_DEVICES"))
			devices_hide_cards_without_cuda(&discovery->devices);
		look_for_missing_gpu(&discovery->devices);
	}
	if (all_answered && !discovery->is_complete)
		complete(discovery);
	tasks_schedule_parked(discovery->tasks, &discovery->waiting);
}

static void ask(struct discovery *discovery, enum api api)
{
	struct error err;

	discovery->states[api] = DISCOVERY_ASKED;
	if (!runner_start(discovery->runners, api, &err))
		record_answer(discovery, api, &err);
}

void discovery_add(struct discovery *discovery, enum api api, const struct device_info *devices,
                   size_t count, const struct error *err)
{
	if (api == API_CUDA)
		bytes_clear(&discovery->devices.refused);
	for (size_t i = 0; i < count; i++) {
		if (!err)
			devices_add(&discovery->devices, api, &devices[i]);
		else if (api == API_CUDA)
			bytes_append(&discovery->devices.refused, devices[i].uuid, UUID_SIZE);
	}
	record_answer(discovery, api, err);
}

bool discovery_covers(struct discovery *discovery, enum api api)
{
	if (discovery->is_complete)
		return true;
	if (discovery->n_prefixes)
		api = API_ANY;
	for (enum api asked = 0; asked < API_COUNT; asked++)
		if ((api == asked || api == API_ANY) &&
		    discovery->states[asked] == DISCOVERY_UNASKED)
			ask(discovery, asked);
	return api == API_ANY ? discovery->is_complete
	                      : discovery->states[api] == DISCOVERY_ANSWERED;
}

/* A job that CUDA can run need not wait to hear of Vulkan's devices. */
bool discovery_can_place(struct discovery *discovery, const char *prefix, enum api api)
{
	if (!prefix && api != API_VULKAN) {
		if (!discovery_covers(discovery, API_CUDA))
			return false;
		if (discovery->devices.list &&
		    device_can_compile(discovery->devices.list, API_CUDA))
			return true;
	}
	return discovery_covers(discovery, API_ANY);
}

void discovery_retry(struct discovery *discovery)
{
	if (monotonic_ns() - discovery->tried_at < RETRY_INTERVAL_NS)
		return;
	discovery->tried_at = monotonic_ns();
	for (enum api api = 0; api < API_COUNT; api++)
		if (discovery->devices.api_failure[api] &&
		    discovery->states[api] == DISCOVERY_ANSWERED)
			ask(discovery, api);
}
