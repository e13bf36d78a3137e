/* Fills in what a launch cannot: tensor maps, the handles of images, and addresses in tables. */
#pragma once

#include "daemon/runner/job.h"

/* Writes them into the job's data. Call it once the job's own buffers have their places, and
 * before its tables are loaded. */
bool objects_encode(struct job *job, struct error *err);
