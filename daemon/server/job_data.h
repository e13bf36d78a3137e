/* A job's dealings with its connection's regions and kept buffers. */
#pragma once

#include "daemon/children/runner.h"
#include "daemon/server/job.h"

/* Reads the job's claims off its JSON, valid or not: what a refused job would have written
 * matters too. May run on any thread. */
void job_data_claim(struct call *call, const cJSON *json);

/* When the job arrives: stamps the files that it reads, where its client has not. */
void job_data_stamp(struct job *job);
/* Once the job's turn has come: finds what it names, and settles its layouts. */
bool job_data_resolve(struct job *job, struct error *err);

/* Whether the kept buffers that the job takes are still there. */
bool job_data_is_intact(const struct job *job, struct error *err);
bool job_data_needs_new_regions(const struct job *job, const struct runner *runner);
bool job_data_provide(const struct job *job, struct runner *runner, struct error *err);

void job_data_commit(struct job *job, struct runner *runner);

/* After a failure, before its error is begun: loses the kept buffers that it has ruined. */
void job_data_lose(struct job *job);
/* Appends the members `lost` and `unwritten` of an error's data, if there is anything to list. */
void job_data_print_lost(const struct job *job, struct bytes *out);
/* Once the error has its number: marks what the job was to write. */
void job_data_mark(const struct job *job);
