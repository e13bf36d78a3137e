/* How a run gets the regions and kept buffers that it names, and a job of the right sizes. */
#pragma once

#include "daemon/jobs/state.h"

/* Whether a run ahead of this admitted one still has one of its files. It can be stamped only once
 * that is written. */
bool data_awaits_file(const struct run *run);
/* Once the run is admitted: finds what it names, and gives it a prepared job that is settled. */
bool data_resolve(struct run *run, struct error *err);
/* The name of its first device region, or NULL. */
const struct name *data_find_device_region(const struct run *run);
/* Whether all its device regions lie on this device. */
bool data_lies_on(const struct run *run, const struct device *device, struct error *err);
/* Whether it may be queued on this device while those ahead of it are unfinished. */
bool data_may_follow(const struct run *run, const struct device *device);
/* Counts its outputs and what it will keep against its user's limits: all of it, or nothing. */
bool data_reserve(struct run *run, struct error *err);
/* Gives all that back. */
void data_unreserve(struct run *run);
/* Once it has a device: trades a job that was built for another one, or for other values. */
bool data_fit_device(struct run *run, struct error *err);
/* For a job that is built. Returns false if a value does not fit its parameter. */
bool data_convert_values(struct run *run);
/* For a run that ends early: gives its spec the run's sizes, so that it marks the right bytes. */
void data_take_sizes(struct run *run);

/* Whether all that it reads is still there, and has no mark that it does not know of. */
bool data_check(const struct run *run, struct error *err);
bool data_is_provided(const struct run *run, const struct runner *runner);
bool data_provide(const struct run *run, struct runner *runner, struct error *err);
