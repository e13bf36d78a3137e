/* A job before it is started: its text or its file, its arguments and its params. */
#pragma once

#include "client/lib/engine.h"

/* It has neither text nor a tree yet. */
struct gpud_job *job_create(void);
void job_destroy(struct gpud_job *job);
/* Parses its text, for a caller that changes it. NULL if the job has failed. */
cJSON *job_own_tree(struct gpud_job *job);

/* These two take the connection's lock. The key has the kind of entry, and the job's code. */
struct description *job_find_description(struct gpud *gpud, struct span key);
/* Makes a description of the job's tree. One that `is_sound` is prepared before its first run. */
void job_share_description(struct gpud *gpud, struct gpud_job *job, struct span key, bool is_sound);

/* Gives the job its JSON for good, or a failure. */
void job_settle_json(struct gpud *gpud, struct gpud_job *job);
