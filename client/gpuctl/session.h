/* gpuctl's connection to a daemon, and JSON on its way to and from libgpud. */
#pragma once

#include <gpud.h>

#include "base/json.h"
#include "client/gpuctl/options.h"

struct gpud *session_open(const struct options *options);
/* Starts a private daemon. Its flags end with NULL, or are NULL. */
struct gpud *session_start(const char *const *flags);
/* Makes one request, shows its reply, and returns the exit status. */
int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result));
/* Shows a failure, frees it, and returns the exit status. */
int session_show_failure(const struct options *options, const char *subject,
                         struct gpud_reply *failure);

/* The value at a path of the reply, for the caller to delete. NULL if there is none. */
cJSON *session_parse(struct gpud_reply *reply, const char *path);
/* For free(). NULL gives NULL. */
char *session_print(const cJSON *value);
/* Replaces one of the job's keys, and deletes the value. */
void session_set_key(struct gpud_job *job, const char *key, cJSON *value);
