/* What the table needs of each method; see struct method. */
#pragma once

#include "daemon/jobs/core.h"

void *submit_parse(struct call *call, const struct reader *in);
void *check_parse(struct call *call, const struct reader *in);
void *export_parse(struct call *call, const struct reader *in);
void *run_parse(struct call *call, const struct reader *in);
void *run_decode(struct call *call, const struct reader *in, const char *name,
                 struct wire_reader *frame);

void *prepare_parse(struct call *call, const struct reader *in);
void *hold_parse(struct call *call, const struct reader *in);
void handle_run(struct call *call);
void *forget_parse(struct call *call, const struct reader *in);
void forget_run(struct call *call);

void *attach_parse(struct call *call, const struct reader *in);
void attach_run(struct call *call);
void *detach_parse(struct call *call, const struct reader *in);
void detach_run(struct call *call);
void *release_parse(struct call *call, const struct reader *in);
void release_run(struct call *call);
void *channel_parse(struct call *call, const struct reader *in);
void channel_run(struct call *call);
bool descriptor_may_block(struct call *call);
void descriptor_examine(struct call *call);

void *inspect_parse(struct call *call, const struct reader *in);
void inspect_run(struct call *call);
void *cancel_parse(struct call *call, const struct reader *in);
void cancel_run(struct call *call);
void jobs_run(struct call *call);
void devices_run(struct call *call);
void status_run(struct call *call);

/* Parses a job whose kernels may name the connection's code. Sets `parsed` even if it fails. */
bool parse_job(struct call *call, const cJSON *json, bool takes_values, struct parsed **parsed,
               struct error *err);

/* Runs the call's method again once more devices are known, if it needs them all. */
bool waits_for_devices(struct call *call);
