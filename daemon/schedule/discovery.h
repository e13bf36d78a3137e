/* Finds the devices, by asking a runner of each API. An API is asked only when something depends
 * on its answer, since Vulkan's start alone would double the time of a private CUDA job. */
#pragma once

#include "daemon/children/runner.h"
#include "daemon/schedule/devices.h"

struct discovery {
	struct runners *runners;
	struct tasks *tasks;
	char *const *prefixes; /* of the devices to serve; none for all */
	size_t n_prefixes;
	/* All APIs have answered. With `err`, a prefix did not pick one device. */
	void (*completed)(struct discovery *discovery, const struct error *err);
	uint64_t tried_at;

	struct devices devices;
	enum { DISCOVERY_UNASKED, DISCOVERY_ASKED, DISCOVERY_ANSWERED } states[API_COUNT];
	bool is_complete;
	struct task *waiting; /* parked here, they run whenever an API has answered */
};

/* Whether the table has all of the API's devices, or with API_ANY all devices. If not, it starts
 * looking. */
bool discovery_covers(struct discovery *discovery, enum api api);
/* The same for as many as it takes to choose a job's device. */
bool discovery_can_place(struct discovery *discovery, const char *prefix, enum api api);
/* Gives a driver that failed another chance, in the background. */
void discovery_retry(struct discovery *discovery);

/* What a runner has listed. With `err`, the API cannot run those devices. */
void discovery_add(struct discovery *discovery, enum api api, const struct device_info *devices,
                   size_t count, const struct error *err);
