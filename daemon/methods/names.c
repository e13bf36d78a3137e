/* `attach`, `detach` and `release`, and `channel`, which takes a descriptor as `attach` does. */
#include "daemon/methods/handlers.h"
#include "daemon/names/kept.h"
#include "daemon/names/regions.h"

#define MAX_DEVICE_BYTES ((uint64_t)1 << 48)

struct name_params {
	struct name_use use;
	void (*on_turn)(struct call *call, struct name *name);
	/* What the request's descriptor is. */
	struct region region;
	bool is_sound;
	struct error err;
};

/* For a method whose only parameter, `key`, is the name that it changes. */
static void *parse_name(const struct reader *in, const char *key, enum name_kind kind)
{
	struct name_params *params = ARENA_NEW(in->arena, struct name_params, 1);
	const cJSON *field;

	params->use = (struct name_use){kind, .mode = USE_REPLACE};
	return read_fields(in, in->root, &key, 1, &field) &&
	                       read_name_param(in, key, &params->use.name)
	               ? params
	               : NULL;
}

static void on_locks_changed(struct call *call)
{
	const struct name_params *params = call->params;

	if (locks_are_granted(&call->locks))
		params->on_turn(call, call->locks.locks->name);
}

static void await_turn(struct call *call, void (*on_turn)(struct call *call, struct name *name))
{
	struct name_params *params = call->params;
	struct error err;

	params->on_turn = on_turn;
	if (call_take_locks(call, (struct name_uses){&params->use, 1}, on_locks_changed, &err))
		on_locks_changed(call);
	else
		call_fail(call, &err);
}

bool descriptor_may_block(struct call *call)
{
	return call->passed.fd >= 0 && region_may_block(call->passed.fd);
}

void descriptor_examine(struct call *call)
{
	struct name_params *params = call->params;
	struct error *err = &params->err;

	if (!call->passed.count)
		error_format(err, ERR_INVALID,
		             "`%s` needs a descriptor, sent with it as SCM_RIGHTS",
		             call->method->name);
	else if (call->passed.fd < 0)
		error_format(err, ERR_BUSY,
		             "the daemon has no room for the descriptor; too many wait to be "
		             "attached (the limit `descriptors`)");
	else
		params->is_sound = region_examine(call->passed.fd, &params->region, err);
}

static bool parse_device_memory(const struct reader *in, const cJSON *device, const cJSON *bytes,
                                struct region *region)
{
	const char *name = "";

	if (!device != !bytes)
		return reader_fail(in, device ?: bytes, "`device` and `bytes` go together");
	if (!read_string(in, device, &name) ||
	    !read_integer(in, bytes, 1, MAX_DEVICE_BYTES, &region->device_bytes))
		return false;
	if (device && (!*name || strlen(name) > MAX_DEVICE_NAME_BYTES))
		return reader_fail(in, device, "expected a device's UUID");
	memcpy(region->device, name, strlen(name));
	return true;
}

void *attach_parse(UNUSED struct call *call, const struct reader *in)
{
	enum { REGION, DEVICE, BYTES, N_KEYS };
	static const char *const keys[N_KEYS] = {"region", "device", "bytes"};
	struct name_params *params = ARENA_NEW(in->arena, struct name_params, 1);
	const cJSON *fields[N_KEYS];

	params->use = (struct name_use){NAME_REGION, .mode = USE_REPLACE};
	return read_fields(in, in->root, keys, N_KEYS, fields) &&
	                       read_name_param(in, "region", &params->use.name) &&
	                       parse_device_memory(in, fields[DEVICE], fields[BYTES],
	                                           &params->region)
	               ? params
	               : NULL;
}

static void attach(struct call *call, struct name *name)
{
	struct name_params *params = call->params;

	if (!params->is_sound || !region_attach(name, &params->region, &params->err)) {
		call_begin_error(call, &params->err);
		if (name->region)
			marks_add(&name->region->replacements, ALL_BYTES, call->error);
		call_end_error(call);
		return;
	}
	call->passed.fd = -1;
	marks_clear(&name->region->replacements, call->blankets.files, ALL_BYTES);
	marks_clear(&name->marks, call->blankets.contents, ALL_BYTES);
	call_succeed(call, name->region->can_pin ? "{\"pinned\":true}" : "{\"pinned\":false}");
}

void attach_run(struct call *call)
{
	await_turn(call, attach);
}

void *detach_parse(UNUSED struct call *call, const struct reader *in)
{
	return parse_name(in, "region", NAME_REGION);
}

static void detach(struct call *call, struct name *name)
{
	struct error err;

	if (name->region) {
		region_drop(name);
		call_succeed(call, "{}");
	} else {
		error_format(&err, ERR_INVALID, "no region \"%s\" is attached", name->text);
		call_fail(call, &err);
	}
}

void detach_run(struct call *call)
{
	await_turn(call, detach);
}

void *release_parse(UNUSED struct call *call, const struct reader *in)
{
	return parse_name(in, "name", NAME_KEPT);
}

static void release(struct call *call, struct name *name)
{
	struct error err;

	if (name->kept || name->is_lost) {
		kept_drop(name);
		call_succeed(call, "{}");
	} else {
		error_format(&err, ERR_INVALID, "no buffer is kept as \"%s\"", name->text);
		call_fail(call, &err);
	}
}

void release_run(struct call *call)
{
	await_turn(call, release);
}

void *channel_parse(UNUSED struct call *call, const struct reader *in)
{
	const cJSON *field;
	uint64_t version = 0;

	if (!read_fields(in, in->root, (const char *[]){"version"}, 1, &field) ||
	    !read_integer(in, field, 0, UINT64_MAX, &version))
		return NULL;
	if (version == FRAME_VERSION)
		return ARENA_NEW(in->arena, struct name_params, 1);
	error_format(in->err, ERR_UNSUPPORTED, "libgpud and the daemon are of different releases");
	return NULL;
}

static bool check_rings(const struct region *region, struct error *err)
{
	return (region->can_read && region->can_write &&
	        region->pinned_bytes >= sizeof(struct rings)) ||
	       error_set(err, ERR_INVALID,
	                 "a channel needs a writable memfd of %zu bytes, sealed against shrinking",
	                 sizeof(struct rings));
}

void channel_run(struct call *call)
{
	struct name_params *params = call->params;

	if (params->is_sound && check_rings(&params->region, &params->err) &&
	    connection_open_channel(call->connection, call->passed.fd, &params->err))
		call_succeed(call, "{}");
	else
		call_fail(call, &params->err);
}
