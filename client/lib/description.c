/* The client does not know a parameter's type. But each value that the daemon accepts rules out the
 * types that could not hold it, and a value that fits all the remaining types fits the real one. */
#include "client/lib/description.h"

#include <stdlib.h>

struct role {
	enum { ROLE_NONE, ROLE_VALUE, ROLE_SIZE } kind;
	uint32_t dtypes;     /* a bit for each that a value's parameter may have */
	int64_t least, most; /* of the integers that are known to fit them all, as 0 does */
};

static bool is_one_of(const char *key, const char *const *keys)
{
	while (*keys && strcmp(key, *keys) != 0)
		keys++;
	return *keys;
}

/* `kind` is the role of a number at this place. */
static void find_roles(struct description *description, const struct job_args *arguments,
                       const cJSON *json, unsigned kind)
{
	static const char *const value_keys[] = {"args", "fill", NULL};
	static const char *const size_keys[] = {
	        "shape",        "grid",   "size",   "block",       "tile", "cluster",
	        "shared_bytes", "repeat", "offset", "byte_offset", NULL};
	const struct job_arg *argument = arguments_find(arguments, json);

	if (json->string && is_one_of(json->string, value_keys))
		kind = ROLE_VALUE;
	else if (json->string && is_one_of(json->string, size_keys))
		kind = ROLE_SIZE;
	if (argument && argument_is_number(argument)) {
		struct role *role = &description->roles[argument - arguments->list];

		*role = (struct role){MAX(role->kind, kind), .dtypes = BIT(DTYPE_COUNT) - 1};
		description->has_vars &= kind != ROLE_NONE;
	}
	for (const cJSON *member = json->child; member && !argument; member = member->next)
		find_roles(description, arguments, member, kind);
}

struct description *description_create(cJSON *json, const struct job_args *arguments)
{
	static _Atomic uint64_t last_number;
	struct description *description = allocate(sizeof(*description));

	*description = (struct description){1,
	                                    ++last_number,
	                                    json,
	                                    arguments->count,
	                                    allocate(arguments->count * sizeof(struct role)),
	                                    .has_vars = true};
	find_roles(description, arguments, json, ROLE_NONE);
	for (size_t i = 0; i < arguments->count; i++)
		description->has_vars &=
		        !argument_is_number(&arguments->list[i]) || description->roles[i].kind;
	return description;
}

struct description *description_hold(struct description *description)
{
	description->n_holders++;
	return description;
}

void description_release(struct description *description)
{
	if (!description || --description->n_holders)
		return;
	cJSON_Delete(description->json);
	free(description->roles);
	free(description);
}

/* FNV-1a, a word at a time. */
static void mix(uint64_t *hash, uint64_t word)
{
	*hash = (*hash ^ word) * 0x100000001b3;
}

static uint64_t hash_sizes(const struct description *description, const struct job_args *arguments)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < arguments->count; i++) {
		const struct job_arg *argument = &arguments->list[i];

		if (argument->kind == ARG_ARRAY) {
			mix(&hash, argument->view->array.dtype);
			for (size_t axis = 0; axis < argument->view->array.rank; axis++)
				mix(&hash, argument->view->array.shape[axis]);
		} else if (argument_is_number(argument) &&
		           description->roles[i].kind != ROLE_VALUE) {
			mix(&hash, argument->integer);
		}
		mix(&hash, argument->kind == ARG_ARRAY ? argument->view->array.rank : 0);
	}
	return hash;
}

static bool knows_sizes(const struct description *description, uint64_t hash)
{
	for (size_t i = 0; i < MIN(description->n_accepted, N_ACCEPTED_SIZES); i++)
		if (description->accepted_sizes[i] == hash)
			return true;
	return false;
}

/* Those of the dtypes that can hold it. */
static uint32_t fitting(uint32_t dtypes, const struct job_arg *argument)
{
	struct number number = argument_number(argument);
	struct error ignored;
	uint64_t element;

	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
		if (dtypes & BIT(dtype) && !number_store(&number, dtype, &element, &ignored))
			dtypes &= ~BIT(dtype);
	return dtypes;
}

/* The integers that fit a dtype have no gaps, and a role's dtypes only get fewer. */
static bool fits(struct role *role, const struct job_arg *argument)
{
	bool is_integer = argument->kind == ARG_INTEGER;

	if (is_integer && role->least <= argument->integer && argument->integer <= role->most)
		return true;
	if (fitting(role->dtypes, argument) != role->dtypes)
		return false;
	if (is_integer) {
		role->least = MIN(role->least, argument->integer);
		role->most = MAX(role->most, argument->integer);
	}
	return true;
}

bool description_accepts(struct description *description, const struct job_args *arguments)
{
	for (size_t i = 0; i < arguments->count; i++) {
		struct role *role = &description->roles[i];

		if (role->kind == ROLE_VALUE && !fits(role, &arguments->list[i]))
			return false;
	}
	return knows_sizes(description, hash_sizes(description, arguments));
}

void description_note_accepted(struct description *description, const struct job_args *arguments)
{
	uint64_t hash = hash_sizes(description, arguments);

	for (size_t i = 0; i < arguments->count; i++) {
		struct role *role = &description->roles[i];

		if (role->kind == ROLE_VALUE)
			role->dtypes = fitting(role->dtypes, &arguments->list[i]);
	}
	if (!knows_sizes(description, hash))
		description->accepted_sizes[description->n_accepted++ % N_ACCEPTED_SIZES] = hash;
	description->is_sound = true;
}
