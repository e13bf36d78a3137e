/* A job file's `params`: its combinations, and ${NAME} in its strings. */
#pragma once

#include "base/json.h"

/* Takes `params` out of the job, and returns a list with an object for each combination, or at most
 * `most` of them. Each of `settings`, "NAME=VALUE", fixes one name. A job without has one, empty.
 * A param that the job never uses is refused. */
cJSON *params_take(cJSON *job, const char *const *settings, size_t n_settings, size_t most,
                   struct error *err);

/* The name of a param whose value varies though the job does not use it, or NULL. */
const char *params_find_idle(cJSON *job, const cJSON *combinations);

bool params_apply(cJSON *job, const cJSON *combination, struct error *err);
