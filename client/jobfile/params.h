/* A job file's `params`: its combinations, and ${NAME} in its strings. */
#pragma once

#include "protocol/json.h"

/* Takes `params` out of the job, and returns a list with an object for each combination, or at most
 * `most` of them. Each of `settings`, "NAME=VALUE", fixes one name. A job without has one, empty.
 */
cJSON *params_take(cJSON *job, char *const *settings, size_t n_settings, size_t most,
                   struct error *err);

bool params_apply(cJSON *job, const cJSON *combination, struct error *err);
