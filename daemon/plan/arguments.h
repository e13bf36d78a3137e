/* Checks one launch's arguments against its kernel's signature, and lays them out. */
#pragma once

#include "daemon/ipc/device_info.h"
#include "daemon/ipc/plan.h"
#include "daemon/ipc/program.h"

struct argument_binder {
	const struct job_spec *job;
	const struct device_info *device;
	const struct signature *signature;
	struct bytes *bindings; /* of struct plan_binding, appended to */
	struct bytes
	        *blocks; /* a span for each uniform block by value; they follow the job's buffers */
	struct arena *arena; /* for their bytes */
	char *values;        /* the signature's value bytes, zeroed */
	uint64_t value_bytes;
	uint64_t *job_value_bytes; /* of all launches and blocks so far */
	size_t parameter;          /* the one being bound */
	struct error *err;
};

/* Call before making room for values. A signature can ask for far more than a job spells out. */
bool count_value_bytes(uint64_t *job_value_bytes, uint64_t more, struct error *err);

bool bind_arguments(struct argument_binder *binder, const struct step_spec *step);
