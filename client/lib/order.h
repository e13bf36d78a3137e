/* Which earlier job a job has to wait for, so that its data is right and what the jobs under way
 * hold stays bounded. Each function returns that job, or NULL. Call them with the connection's
 * lock. */
#pragma once

#include "client/lib/engine.h"

void order_enter(struct gpud *gpud, struct gpud_job *job);
void order_leave(struct gpud *gpud, struct gpud_job *job);

/* Before it reads its files and arrays. */
struct gpud_job *order_before_reading(const struct gpud_job *job);
/* Before it takes segments. */
struct gpud_job *order_before_staging(const struct gpud_job *job);
/* Before it is sent. Jobs are sent in the order started. */
struct gpud_job *order_before_sending(const struct gpud_job *job);
/* One that may be writing again what a failure has left unwritten. */
struct gpud_job *order_find_writer(const struct gpud_job *job, const struct use *input);
