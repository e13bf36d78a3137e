/* A child sends what it likes and writes anywhere in the link's memory, while the daemon's end
 * receives, decodes and sends. */
#include <stdlib.h>

#include "daemon/ipc/link.h"
#include "daemon/ipc/outcome.h"
#include "daemon/ipc/program.h"
#include "daemon/schedule/devices.h"
#include "protocol/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/link_moves.h"

#define MAX_MESSAGE_BYTES (200 * KIB) /* more than a ring holds */

enum { MAX_MOVES = 64 };

struct game {
	struct span input;
	struct link *daemon;
	struct link *child;
	struct span lent;
};

static void assert_within(struct span part, struct span whole)
{
	size_t at = (uintptr_t)part.data - (uintptr_t)whole.data;

	assert(at <= whole.size && part.size <= whole.size - at);
}

static void use_outcome(struct span body)
{
	struct outcome outcome;

	if (!outcome_decode(body, &outcome))
		return;
	assert(outcome.succeeded || outcome.error.kind < ERR_N_KINDS);
	assert((uintptr_t)outcome.times.data % _Alignof(struct step_time) == 0);
	assert((uintptr_t)outcome.passes.data % _Alignof(struct step_pass) == 0);
	assert_within(outcome.times, body);
	assert_within(outcome.passes, body);
	assert_within(outcome.printed, body);
	assert_within(outcome.outputs, body);
}

static void use_devices(struct span body)
{
	struct wire_reader in = {.rest = body};
	struct devices devices = {0};
	struct error err;
	size_t count;

	wire_get_success(&in, &err);
	const struct device_info *list = wire_get_array(&in, sizeof(*list), &count);
	for (size_t i = 0; wire_finished(&in) && i < count; i++)
		if (device_info_is_valid(&list[i]))
			devices_add(&devices, i % API_COUNT, &list[i]);
	if (!devices_place(&devices, "0", &(enum api){API_ANY}, &err))
		assert_explained(&err);
	devices_free(&devices);
}

static void use_compiled(struct span body)
{
	struct wire_reader in = {.rest = body};
	struct arena arena = {0};
	struct program program;
	struct error err;

	wire_get_success(&in, &err);
	const char *log = wire_get_string(&in);
	struct span encoded = wire_get_span(&in);
	wire_get_number(&in);
	if (wire_finished(&in) && program_decode(encoded, &arena, &program)) {
		assert_within((struct span){log, strlen(log) + 1}, body);
		assert_within(program.binary, encoded);
	}
	arena_free(&arena);
}

static void use_message(struct message message)
{
	/* The link's own buffer has room to spare, which would hide a read past the end. */
	size_t size = message.body.size;
	void *copy = memcpy(allocate(size), message.body.data, size);
	struct span body = {copy, size};

	assert(size <= MAX_MESSAGE_BYTES);
	if (message.type == MESSAGE_OUTCOME)
		use_outcome(body);
	else if (message.type == MESSAGE_DEVICES)
		use_devices(body);
	else if (message.type == MESSAGE_COMPILED)
		use_compiled(body);
	free(copy);
}

/* Returns false if the daemon would kill the child. */
static bool daemon_receive(struct link *link)
{
	struct message message;
	enum channel_status status;

	channel_flush(&link->channel);
	while ((status = channel_receive(&link->channel, MAX_MESSAGE_BYTES, &message)) ==
	       CHANNEL_MESSAGE)
		use_message(message);
	return status != CHANNEL_CORRUPT;
}

static void send_zeros(struct game *game, struct link *link)
{
	static const char zeros[UINT8_MAX * KIB];

	channel_send(&link->channel, MESSAGE_OUTCOME, (struct span){0},
	             (struct span){zeros, take_number(&game->input, 1) * KIB});
}

/* Once it is recalled, nothing may read the body. */
static void recall(struct game *game)
{
	if (game->lent.data)
		channel_recall(&game->daemon->channel, game->lent);
	free((void *)game->lent.data);
	game->lent = (struct span){0};
}

static void lend_zeros(struct game *game)
{
	size_t size = take_number(&game->input, 1) * KIB;

	recall(game);
	game->lent = (struct span){allocate(size), size};
	channel_lend(&game->daemon->channel, MESSAGE_RUN, (struct span){0}, game->lent);
}

static void send_message(struct game *game)
{
	enum message_type type = take_number(&game->input, 1);

	channel_send(&game->child->channel, type, (struct span){0},
	             take(&game->input, take_number(&game->input, 2)));
}

static bool play_move(struct game *game)
{
	switch (take_number(&game->input, 1) % N_LINK_MOVES) {
	case CHILD_SENDS:
		send_message(game);
		return true;
	case CHILD_FLOODS:
		send_zeros(game, game->child);
		return true;
	case CHILD_SCRIBBLES:
		scribble(&game->input, game->child->channel.in, game->child->channel.out);
		return true;
	case CHILD_RECEIVES:
		channel_flush(&game->child->channel);
		channel_receive(&game->child->channel, MIB, &(struct message){0});
		return true;
	case DAEMON_SENDS:
		send_zeros(game, game->daemon);
		return true;
	case DAEMON_LENDS:
		lend_zeros(game);
		return true;
	case DAEMON_RECALLS:
		recall(game);
		return true;
	case DAEMON_RECEIVES:
		return daemon_receive(game->daemon);
	default:
		return !channel_prepare_sleep(&game->daemon->channel) || link_wake(game->daemon);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct game game = {.input = {data, size}};
	struct error err;
	int socket;
	int memory;

	game.daemon = link_create(&socket, &memory, &err);
	if (!game.daemon)
		abort();
	game.child = link_join(socket, memory, &err);
	assert(game.child);

	for (size_t i = 0; i < MAX_MOVES && game.input.size && play_move(&game); i++)
		continue;
	recall(&game);
	link_destroy(game.child);
	link_destroy(game.daemon);
	return 0;
}
