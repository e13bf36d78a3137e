#include "client/lib/probe.h"

#include <sys/mman.h>
#include <unistd.h>

/* A system that is too old for this advice says EINVAL for any pages. */
static bool can_tell(int advice)
{
	return !madvise(NULL, 0, advice);
}

bool probe_arrays(const struct launch_call *call, struct error *err)
{
	for (const struct gpud_arg *arg = call->args; arg < call->args + call->n_args; arg++) {
		if (!(arg_is_sent(arg) || arg_is_fetched(arg)) || !arg->count)
			continue;

		int advice = arg_is_fetched(arg) ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
		size_t lead = (uintptr_t)arg->value.array % getpagesize();
		size_t size = arg->count * dtype_size((enum dtype)arg->dtype);
		if (!madvise((char *)arg->value.array - lead, lead + size, advice) ||
		    !can_tell(advice))
			continue;
		error_format(err, ERR_INVALID,
		             "cannot copy the array: this process may not %s all of it",
		             arg_is_fetched(arg) ? "write" : "read");
		return error_locate(err, "args[%td]", arg - call->args);
	}
	return true;
}
