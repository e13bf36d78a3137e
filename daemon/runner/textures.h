/* A CUDA texture or surface is an image: a copy of its buffer, in a layout of the device's own.
 * The two are made to agree only when a command needs that. So a texture that nothing changes is
 * copied once for a whole loop, and a timed launch pays for no copy. */
#pragma once

#include "daemon/runner/job.h"

/* The image for one of the plan's bindings, which others of the same form share. Or NULL. */
struct image *textures_take(struct job *job, size_t index, struct error *err);

/* Makes the copies that a command needs first. It has no body. */
bool textures_before(struct job *job, const struct plan_command *command, struct error *err);
/* Notes what the command may have changed. */
void textures_after(struct job *job, const struct plan_command *command);
/* Brings every buffer up to date. */
bool textures_store(struct job *job, struct error *err);
/* After textures_store(), for bytes that are changed by other means than a command. */
void textures_outdate(struct job *job, struct slice slice);

/* The device must be idle. */
void textures_release(struct job *job);
