/* The machine's devices, merged across APIs by UUID, and the choice of one for a job.
 * A zeroed table is empty. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "daemon/ipc/device_info.h"
#include "protocol/api.h"

struct device {
	char uuid[UUID_TEXT_SIZE];
	bool has_api[API_COUNT];
	struct device_info views[API_COUNT];
	bool served;                 /* false if the daemon was given other devices */
	size_t n_jobs;               /* placed on it, and not yet finished */
	size_t n_listed;             /* scratch, for counting the jobs ahead of one */
	char *failure;               /* why it is unavailable, or NULL */
	struct scheduler *scheduler; /* NULL until it gets a job */
	struct device *prev, *next;
};

struct devices {
	struct device *list; /* discrete GPUs, integrated ones, CPUs; each by UUID */
	char *api_failure[API_COUNT];
	char *missing_gpu;    /* why one of the machine's GPUs is not listed, or NULL */
	struct bytes refused; /* the UUIDs of the cards that CUDA showed as it last failed */
	bool restricted;
};

/* The view of the first API that has one. */
const struct device_info *device_info(const struct device *device);

bool device_can_compile(const struct device *device, enum api api);

/* With no `err`, the device is available again. */
void device_set_failure(struct device *device, const struct error *err);

void devices_add(struct devices *devices, enum api api, const struct device_info *info);
/* Notes a GPU that cannot be used. Jobs then get a CPU only by naming it. */
void devices_note_missing(struct devices *devices, const char *format, ...) PRINTF_LIKE(2, 3);
bool devices_have_gpu(const struct devices *devices);
/* Drops the NVIDIA cards that CUDA does not show, which is how CUDA_VISIBLE_DEVICES hides them. */
void devices_hide_cards_without_cuda(struct devices *devices);
/* Serves only the devices that the prefixes pick. */
bool devices_restrict(struct devices *devices, char *const *prefixes, size_t count,
                      struct error *err);

/* Picks a device for a job, by `prefix` or, if that is NULL, by load. Settles API_ANY. */
struct device *devices_place(const struct devices *devices, const char *prefix, enum api *api,
                             struct error *err);

void devices_free(struct devices *devices);
