/* Takes a job as far as the daemon does before it compiles, with no daemon and no device. */
#pragma once

#include "daemon/ipc/device_info.h"
#include "protocol/job.h"

/* A large CUDA card, and a Vulkan device with about the least that the standard allows. */
extern const struct device_info model_devices[API_COUNT];

/* Parses a copy of `text`. */
cJSON *parse_span(struct span text, struct error *err);

/* `api` serves if the job implies none. Every kept buffer holds float32 of the shape [4, 6]. */
bool plan_json(const cJSON *json, enum api api, const struct device_info *device,
               struct arena *arena, struct job_spec *job, struct error *err);
