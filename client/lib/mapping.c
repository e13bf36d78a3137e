/* Kept buffers in the caller's own address space. */
#include <stdlib.h>

#include "client/lib/connection.h"
#include "client/lib/cuda_arrays.h"
#include "client/lib/json_text.h"

struct mapping {
	struct gpud_mapping public;
	struct cuda_memory memory;
};

static bool import(struct mapping *mapping, const struct gpud_reply *reply, struct error *err)
{
	const cJSON *result = json_get(reply_tree(reply), "result");
	int *device = &mapping->public.device;

	if (reply->fd < 0)
		return error_set(err, ERR_LIMIT,
		                 "this process has no descriptor left for the buffer");
	if (!cuda_device_of_uuid(json_text(result, "device"), device, err) ||
	    !cuda_import(*device, reply->fd, (uint64_t)json_get_number(result, "bytes"),
	                 !cJSON_IsTrue(json_get(result, "readonly")), &mapping->memory, err))
		return false;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA gives addresses as integers */
	mapping->public.data = (void *)(mapping->memory.address +
	                                (uint64_t)json_get_number(result, "byte_offset"));
	return true;
}

struct gpud_mapping *gpud_map(struct gpud *gpud, const char *name, struct gpud_reply **failure)
{
	struct mapping *mapping = allocate(sizeof(*mapping));
	cJSON *params = connection_params("name", name ?: "");
	char *text = json_to_text(params);
	struct gpud_reply *reply = gpud_call(gpud, "export", text);
	struct error err;

	free(text);
	cJSON_Delete(params);
	if (!reply->has_failed && !import(mapping, reply, &err))
		reply_fail(reply, &err);
	*failure = reply->has_failed ? reply : NULL;
	if (*failure) {
		free(mapping);
		return NULL;
	}
	gpud_reply_free(reply);
	return &mapping->public;
}

struct gpud_reply *gpud_synchronize(const struct gpud_mapping *mapping)
{
	struct error err;

	return cuda_finish_all(mapping->device, &err) ? NULL : reply_refuse(&err);
}

void gpud_unmap(struct gpud_mapping *mapping)
{
	if (!mapping)
		return;
	gpud_reply_free(gpud_synchronize(mapping));
	cuda_free(&CONTAINER_OF(mapping, struct mapping, public)->memory);
	free(mapping);
}
