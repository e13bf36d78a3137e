#include "daemon/runner/cuda/gather.h"

#include "daemon/runner/cuda/context.h"

/* Past this, the copy engine is as quick. */
#define MAX_MOVE_BYTES (16 * MIB)

enum { MAX_NODES = 8, MOVER_BLOCK_BYTES = MOVER_THREADS * 16, TALLY_BYTES = 8 };

/* As kernels/mover.cu has them. */
struct moves {
	CUdeviceptr tally, next_fence, fence_word;
	struct move {
		CUdeviceptr to, from;
		uint32_t size, word, first_block, end_block;
	} at[MOVER_MOVES];
};

/* A launch whose values hold its buffers' addresses. */
struct node {
	struct module *module;
	size_t entry;
	struct plan_launch shape;
	struct bytes values;
};

struct replay {
	CUgraph graph; /* whose nodes name those of `handle` */
	CUgraphExec handle;
	CUgraphNode handles[MAX_NODES];
	struct node nodes[MAX_NODES];
};

static struct {
	struct module *mover; /* NULL unless a job is being gathered */
	struct node nodes[MAX_NODES];
	size_t n_nodes;
	struct moves moves; /* for the next node */
	size_t n_moves;
	struct replay replays[MAX_NODES]; /* by their number of nodes */
	struct memory *tally;
	struct memory *next_fence; /* pinned, so that a new fence changes no node */
} gathered;

static struct launch launch_of(const struct node *node)
{
	return (struct launch){node->module, node->entry, &node->shape,
	                       .values = node->values.data};
}

static void set_node(struct node *node, const struct launch *launch)
{
	const struct plan_launch *shape = launch->shape;

	node->module = launch->module;
	node->entry = launch->entry;
	node->shape = (struct plan_launch){.shared_bytes = shape->shared_bytes};
	memcpy(node->shape.grid, shape->grid, sizeof(shape->grid));
	memcpy(node->shape.block, shape->block, sizeof(shape->block));
	cuda_resolve_values(launch, &node->values);
}

static bool nodes_match(const struct node *one, const struct node *other)
{
	return one->module == other->module && one->entry == other->entry &&
	       !memcmp(&one->shape, &other->shape, sizeof(one->shape)) &&
	       !memcmp(one->values.data, other->values.data, one->values.size);
}

static uint32_t count_blocks(void)
{
	return gathered.n_moves ? gathered.moves.at[gathered.n_moves - 1].end_block : 0;
}

static void close_moves(void)
{
	struct plan_launch shape = {.grid = {MAX(count_blocks(), 1), 1, 1},
	                            .block = {MOVER_THREADS, 1, 1}};

	if (gathered.n_moves || gathered.moves.fence_word)
		set_node(&gathered.nodes[gathered.n_nodes++],
		         &(struct launch){gathered.mover, 0, &shape, .values = &gathered.moves});
	gathered.moves = (struct moves){0};
	gathered.n_moves = 0;
}

/* Whether the open moves and one more node leave room for the last moves. */
static bool has_room(void)
{
	return gathered.n_nodes + 2 < MAX_NODES;
}

static size_t end_gathering(void)
{
	close_moves();

	size_t count = gathered.n_nodes;
	gathered.mover = NULL;
	gathered.n_nodes = 0;
	return count;
}

static bool give_up(struct context *context, struct error *err)
{
	size_t count = gathered.mover ? end_gathering() : 0;

	for (size_t i = 0; i < count; i++) {
		struct launch launch = launch_of(&gathered.nodes[i]);

		if (!cuda_launch(context, &launch, err))
			return false;
	}
	return true;
}

static bool make_words(struct context *context)
{
	struct error ignored;

	if (!gathered.tally)
		gathered.tally = cuda_allocate(context, MEMORY_DEVICE, TALLY_BYTES, &ignored);
	if (gathered.tally &&
	    cuda_fill(context, (struct slice){gathered.tally, 0, TALLY_BYTES}, 0, &ignored))
		gathered.next_fence =
		        cuda_allocate(context, MEMORY_HOST, sizeof(uint32_t), &ignored);
	return gathered.next_fence;
}

void gather_begin(struct context *context, struct module *mover)
{
	if (gathered.next_fence || make_words(context))
		gathered.mover = mover;
}

static bool overlap(CUdeviceptr one, uint64_t one_size, CUdeviceptr other, uint64_t other_size)
{
	return one && other && one < other + other_size && other < one + one_size;
}

/* The moves of one launch happen all at once. */
static bool must_follow(struct move later)
{
	for (const struct move *move = gathered.moves.at;
	     move < gathered.moves.at + gathered.n_moves; move++)
		if (overlap(move->to, move->size, later.to, later.size) ||
		    overlap(move->to, move->size, later.from, later.size) ||
		    overlap(move->from, move->size, later.to, later.size))
			return true;
	return gathered.n_moves == MOVER_MOVES;
}

static bool add_move(struct slice to, struct slice from, uint32_t word)
{
	struct move move = {cuda_address(to), cuda_address(from), to.size, .word = word};

	if (!gathered.mover || to.size > MAX_MOVE_BYTES || (must_follow(move) && !has_room()))
		return false;
	if (must_follow(move))
		close_moves();
	move.first_block = count_blocks();
	move.end_block = move.first_block + howmany(move.size, MOVER_BLOCK_BYTES);
	gathered.moves.at[gathered.n_moves++] = move;
	return true;
}

bool gather_copy(struct context *context, struct slice to, struct slice from, struct error *err)
{
	return add_move(to, from, 0) ||
	       (give_up(context, err) && cuda_copy(context, to, from, err));
}

bool gather_copy_ends(struct context *context, struct slice to, struct slice from,
                      struct error *err)
{
	return gathered.mover ? cuda_copy_each_end(context, to, from, gather_copy, err)
	                      : cuda_copy_ends(context, to, from, err);
}

bool gather_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
{
	return add_move(slice, (struct slice){0}, word) ||
	       (give_up(context, err) && cuda_fill(context, slice, word, err));
}

bool gather_note(struct context *context, struct memory *memory, uint32_t word, struct error *err)
{
	return add_move((struct slice){memory, 0, sizeof(word)}, (struct slice){0}, word) ||
	       (give_up(context, err) && cuda_note(context, memory, word, err));
}

/* A graph could not say which of its launches the driver refuses. */
bool gather_launch(struct context *context, const struct launch *launch, struct error *err)
{
	if (!gathered.mover || !has_room() || !cuda_launch_is_plain(launch) ||
	    !cuda_launch_is_proven(launch))
		return give_up(context, err) && cuda_launch(context, launch, err);
	close_moves();
	set_node(&gathered.nodes[gathered.n_nodes++], launch);
	return true;
}

static void drop(struct replay *replay)
{
	if (replay->handle)
		driver.cuGraphExecDestroy(replay->handle);
	if (replay->graph)
		driver.cuGraphDestroy(replay->graph);
	replay->handle = NULL;
	replay->graph = NULL;
}

static CUresult place_node(struct context *context, struct replay *replay, size_t i)
{
	struct launch launch = launch_of(&gathered.nodes[i]);
	CUDA_KERNEL_NODE_PARAMS params = cuda_describe_launch(context, &launch);
	CUgraphNode *handle = &replay->handles[i];

	set_node(&replay->nodes[i], &launch);
	return replay->handle
	               ? driver.cuGraphExecKernelNodeSetParams(replay->handle, *handle, &params)
	               : driver.cuGraphAddKernelNode(handle, replay->graph, i ? handle - 1 : NULL,
	                                             i > 0, &params);
}

static CUresult update(struct context *context, struct replay *replay, size_t count)
{
	CUresult result = replay->handle ? CUDA_SUCCESS : driver.cuGraphCreate(&replay->graph, 0);

	for (size_t i = 0; result == CUDA_SUCCESS && i < count; i++)
		if (!replay->handle || !nodes_match(&gathered.nodes[i], &replay->nodes[i]))
			result = place_node(context, replay, i);
	if (result == CUDA_SUCCESS && !replay->handle)
		result = driver.cuGraphInstantiateWithFlags(&replay->handle, replay->graph, 0);
	if (result != CUDA_SUCCESS)
		drop(replay);
	return result;
}

/* A node cannot change into every kernel: not into one that launches others, for example. A graph
 * that refuses is dropped, so the second try makes a new one. */
static bool launch_as_graph(struct context *context, size_t count, struct error *err)
{
	struct replay *replay = &gathered.replays[count - 1];
	CUresult result = update(context, replay, count);

	if (result != CUDA_SUCCESS)
		result = update(context, replay, count);
	if (result == CUDA_SUCCESS)
		result = driver.cuGraphLaunch(replay->handle, cuda_context(context)->stream);
	return cuda_ok(result, "launch a graph", err);
}

bool gather_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                   struct error *err)
{
	if (!gathered.mover)
		return cuda_signal(context, queue, fence, err);
	gathered.moves.tally = cuda_address((struct slice){.memory = gathered.tally});
	gathered.moves.next_fence = cuda_address((struct slice){.memory = gathered.next_fence});
	gathered.moves.fence_word = cuda_address(cuda_take_fence(context, fence));
	*(volatile uint32_t *)gathered.next_fence->host = *fence;
	return launch_as_graph(context, end_gathering(), err);
}

bool gather_finish(struct context *context, struct error *err)
{
	return give_up(context, err) && cuda_finish(context, err);
}

void gather_unload(struct context *context, struct module *module)
{
	for (size_t i = 0; i < ARRAY_LENGTH(gathered.replays); i++)
		drop(&gathered.replays[i]);
	cuda_unload(context, module);
}
