/* Moves jobs from state to state. */
#pragma once

#include "client/lib/engine.h"

/* gpud_job_start() for a job whose JSON is settled. */
void job_start(struct gpud *gpud, struct gpud_job *job);
/* With the connection's lock. Returns false at the deadline or after a signal. */
bool job_drive(struct gpud_job *job, enum job_state goal, uint64_t deadline);
