/* A job's kernel files, input files and output files. Only job_files_attach() and
 * job_files_detach() need the connection's lock. */
#pragma once

#include "client/lib/engine.h"

bool job_files_open(struct gpud_job *job, struct error *err);
/* Around the job's own request. They see to the memfds of its outputs too. */
void job_files_attach(struct gpud_job *job);
void job_files_detach(struct gpud_job *job);
/* If a region was refused, that is what explains the job's error. Returns the one to report. */
struct gpud_reply *job_files_explain(struct gpud_job *job, struct gpud_reply *reply);
bool job_files_finish(struct gpud_job *job, struct error *err);
void job_files_close(struct gpud_job *job);
