#include "client/lib/message.h"

#include <inttypes.h>

#include "base/base64.h"
#include "client/lib/copy.h"
#include "protocol/frames.h"

struct var_name {
	char text[32];
};

/* The numbers are spelt in letters, as printf() would take longer than the rest of a frame. */
static struct var_name var_name(char letter, size_t index, size_t part)
{
	struct var_name name = {{'_', letter}};
	char *end = name.text + 2;

	do
		*end++ = (char)('a' + index % 26);
	while (index /= 26);
	*end++ = (char)('A' + part / 26);
	*end = (char)('A' + part % 26);
	return name;
}

struct filling {
	const struct message_parts *parts;
	const char *const *handles;
};

static cJSON *create_var(struct var_name name)
{
	return connection_params("var", name.text);
}

static cJSON *create_number(const struct filling *filling, struct var_name name,
                            const struct job_arg *number)
{
	if (filling->handles)
		return create_var(name);

	struct number value = argument_number(number);
	if (number->kind == ARG_REAL || value.magnitude < FIRST_INEXACT_INTEGER)
		return cJSON_CreateNumber(value.real);
	return cJSON_CreateRaw(arena_format(filling->parts->arena, "%" PRId64, number->integer));
}

static cJSON *create_size(const struct filling *filling, struct var_name name, uint64_t size)
{
	return create_number(filling, name,
	                     &(struct job_arg){ARG_INTEGER, .integer = (int64_t)size});
}

const char *message_memfd_region(const struct message_parts *parts, const struct transfer *transfer)
{
	return arena_format(parts->arena, "libgpud output %" PRIu64 " %zu", parts->number,
	                    transfer->index);
}

static const char *region_of(const struct transfers *transfers, const struct leg *leg)
{
	if (leg->route >= ROUTE_HOST)
		return transfers_segment(transfers, leg->route)->region;
	return leg->route == ROUTE_SHARED ? leg->view->array.region : NULL;
}

/* The daemon then refuses any other layout, for which the output would have no room. */
static bool states_shape(const struct transfer *transfer)
{
	return transfer->is_measured && !json_get(transfer->buffer, "shape");
}

static void add_layout(const struct filling *filling, const struct transfer *transfer,
                       cJSON *buffer)
{
	struct shape shape = transfer->layout.shape;

	if (transfer->is_measured && !json_get(buffer, "dtype"))
		cJSON_AddStringToObject(buffer, "dtype", dtype_names[transfer->layout.dtype]);
	if (!states_shape(transfer))
		return;

	cJSON *sides = cJSON_AddArrayToObject(buffer, "shape");
	for (size_t i = 0; i < shape.rank; i++)
		cJSON_AddItemToArray(sides, create_size(filling, var_name('s', transfer->index, i),
		                                        shape.sides[i]));
}

static void point_at(const struct filling *filling, const struct transfer *transfer,
                     enum direction direction, cJSON *object)
{
	const struct leg *leg = &transfer->legs[direction];

	cJSON_AddStringToObject(object, "region", region_of(filling->parts->transfers, leg));
	cJSON_AddItemToObject(
	        object, "byte_offset",
	        create_size(filling, var_name('o', transfer->index, direction), leg->offset));
}

static struct span pack(const struct message_parts *parts, const struct view *view)
{
	if (view->is_packed)
		return (struct span){view->array.data, view->size};

	struct copy copy = {view, arena_allocate(parts->arena, view->size)};
	copy_all(COPY_PACK, &copy, 1);
	return (struct span){copy.packed, view->size};
}

static void add_input(const struct filling *filling, const struct transfer *transfer, cJSON *buffer)
{
	struct bytes text = {0};

	cJSON_DeleteItemFromObjectCaseSensitive(buffer, "data");
	if (transfer->legs[INPUT].route != ROUTE_INLINE) {
		point_at(filling, transfer, INPUT, buffer);
	} else if (filling->handles) {
		cJSON_AddItemToObject(buffer, "data",
		                      create_var(var_name('d', transfer->index, 0)));
	} else {
		base64_encode(&text, pack(filling->parts, transfer->legs[INPUT].view));
		cJSON_AddStringToObject(buffer, "base64", bytes_string(&text));
		bytes_free(&text);
	}
}

static void add_output(const struct filling *filling, const struct transfer *transfer,
                       cJSON *buffer)
{
	enum route route = transfer->legs[OUTPUT].route;
	cJSON *output = cJSON_CreateObject();

	if (route == ROUTE_INLINE) {
		cJSON_AddTrueToObject(output, "base64");
	} else if (route == ROUTE_MEMFD) {
		cJSON_AddStringToObject(output, "region",
		                        message_memfd_region(filling->parts, transfer));
		cJSON_AddTrueToObject(output, "grow");
	} else {
		point_at(filling, transfer, OUTPUT, output);
	}
	if (route == ROUTE_HOST)
		cJSON_AddTrueToObject(output, "eager");
	json_set(buffer, "output", output);
}

/* A device's segment is the job's alone, so the kernel may as well work in it. */
static bool is_in_place(const struct transfer *transfer)
{
	enum route input = transfer->legs[INPUT].route;

	return input == ROUTE_DEVICE || (!input && transfer->legs[OUTPUT].route == ROUTE_DEVICE &&
	                                 !json_get(transfer->buffer, "from"));
}

static void fill_in_buffers(const struct filling *filling, cJSON *buffers)
{
	const struct transfers *transfers = filling->parts->transfers;
	cJSON *buffer = transfers->count ? buffers->child : NULL;

	for (size_t i = 0, index = 0; i < transfers->count; i++) {
		const struct transfer *transfer = &transfers->list[i];

		for (; index < transfer->index; index++)
			buffer = buffer->next;
		add_layout(filling, transfer, buffer);
		if (transfer->legs[INPUT].route)
			add_input(filling, transfer, buffer);
		if (transfer->legs[OUTPUT].route)
			add_output(filling, transfer, buffer);
		if (is_in_place(transfer))
			cJSON_AddTrueToObject(buffer, "in_place");
	}
}

static void fill_in_rest(const struct filling *filling, cJSON *container)
{
	const struct job_args *arguments = filling->parts->arguments;
	const struct job_arg *code = NULL;

	for (cJSON *item = container->child, *next; item; item = next) {
		const struct job_arg *argument = arguments_find(arguments, item);

		next = item->next;
		if (!argument) {
			fill_in_rest(filling, item);
		} else if (argument_is_number(argument)) {
			cJSON *number = create_number(
			        filling, var_name('a', argument - arguments->list, 0), argument);

			number->string = item->string;
			item->string = NULL;
			cJSON_ReplaceItemViaPointer(container, item, number);
		} else if (argument->kind == ARG_CODE && json_get(container, "code") == item) {
			cJSON_Delete(cJSON_DetachItemViaPointer(container, item));
			code = argument;
		}
	}
	if (code)
		code_add_to(code->code, container,
		            filling->handles ? filling->handles[code - arguments->list] : NULL);
}

void message_fill_in(const struct message_parts *parts, cJSON *job, const char *const *handles)
{
	struct filling filling = {parts, handles};

	fill_in_buffers(&filling, json_get(job, "buffers"));
	if (parts->arguments->count)
		fill_in_rest(&filling, job);
}

void message_identify(const struct message_parts *parts, struct bytes *key)
{
	const struct transfers *transfers = parts->transfers;

	for (const struct transfer *transfer = transfers->list;
	     transfer < transfers->list + transfers->count; transfer++) {
		const uint8_t form[] = {transfer->layout.dtype, transfer->layout.shape.rank,
		                        transfer->legs[INPUT].route, transfer->legs[OUTPUT].route};

		bytes_append(key, form, sizeof(form));
		for (enum direction direction = 0; direction < N_DIRECTIONS; direction++) {
			const char *region = region_of(transfers, &transfer->legs[direction]);

			if (region)
				bytes_append(key, region, strlen(region) + 1);
		}
	}
}

static void put_size(struct bytes *frame, struct var_name name, uint64_t size)
{
	frame_put_value(frame,
	                &(struct frame_value){name.text, FRAME_INTEGER, .integer = (int64_t)size});
}

static void put_transfer(const struct message_parts *parts, const struct transfer *transfer,
                         struct bytes *frame)
{
	size_t rank = states_shape(transfer) ? transfer->layout.shape.rank : 0;

	for (size_t i = 0; i < rank; i++)
		put_size(frame, var_name('s', transfer->index, i), transfer->layout.shape.sides[i]);
	for (enum direction direction = 0; direction < N_DIRECTIONS; direction++)
		if (region_of(parts->transfers, &transfer->legs[direction]))
			put_size(frame, var_name('o', transfer->index, direction),
			         transfer->legs[direction].offset);
	if (transfer->legs[INPUT].route == ROUTE_INLINE) {
		struct var_name name = var_name('d', transfer->index, 0);

		frame_put_value(frame, &(struct frame_value){
		                               name.text, FRAME_DATA,
		                               .data = pack(parts, transfer->legs[INPUT].view)});
	}
}

void message_put_values(const struct message_parts *parts, struct bytes *frame)
{
	for (size_t i = 0; i < parts->arguments->count; i++) {
		const struct job_arg *argument = &parts->arguments->list[i];
		struct var_name name = var_name('a', i, 0);

		if (argument_is_number(argument))
			frame_put_value(frame, &(struct frame_value){name.text,
			                                             argument->kind == ARG_REAL
			                                                     ? FRAME_REAL
			                                                     : FRAME_INTEGER,
			                                             .integer = argument->integer});
	}
	for (size_t i = 0; i < parts->transfers->count; i++)
		put_transfer(parts, &parts->transfers->list[i], frame);
}
