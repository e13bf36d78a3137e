/* Groups of launches go as CUDA graphs, at a quarter of the cost. Making a graph takes longer than
 * launching one by one, but changing one that has as many launches is quick. So each group is
 * captured anew, and becomes an update of the last graph of its size. */
#include "daemon/runner/cuda/context.h"

enum { MIN_GRAPH_LAUNCHES = 4 };

struct group {
	const struct launch *launches;
	size_t count;
	struct chain_link *links; /* one after each launch, or NULL */
	struct memory *evidence;
};

static size_t count_nodes(const struct group *group)
{
	return group->links ? 2 * group->count : group->count;
}

static bool launch_each(struct context *context, const struct group *group, struct error *err)
{
	for (size_t i = 0; i < group->count; i++)
		if (!cuda_launch(context, &group->launches[i], err) ||
		    (group->links && !cuda_launch_link(cuda_context(context), &group->links[i],
		                                       group->evidence, err)))
			return false;
	return true;
}

static bool capture(struct context *context, const struct group *group, CUgraph *graph,
                    struct error *err)
{
	CUstream stream = cuda_context(context)->stream;

	if (!cuda_ok(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
	             "make a graph", err))
		return false;

	bool ok = launch_each(context, group, err);
	CUresult result = driver.cuStreamEndCapture(stream, graph);
	return ok && cuda_ok(result, "make a graph", err);
}

/* An update succeeds, yet leaves a launch's cluster as it was. So only plain launches are updated.
 */
static bool update(struct cached_graph *cached, CUgraph graph, const struct group *group,
                   struct error *err)
{
	size_t count = count_nodes(group);
	bool are_plain = true;

	for (size_t i = 0; i < group->count; i++)
		are_plain &= cuda_launch_is_plain(&group->launches[i]);
	if (cached->handle && cached->n_launches == count && cached->are_plain && are_plain &&
	    driver.cuGraphExecUpdate(cached->handle, graph, &(CUgraphExecUpdateResultInfo){0}) ==
	            CUDA_SUCCESS)
		return true;
	if (cached->handle)
		driver.cuGraphExecDestroy(cached->handle);
	*cached = (struct cached_graph){NULL, count, are_plain};
	return cuda_ok(driver.cuGraphInstantiateWithFlags(&cached->handle, graph, 0),
	               "make a graph", err);
}

static bool launch_graph(struct context *context, const struct group *group, uint64_t times,
                         struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	struct cached_graph *cached =
	        &cuda->graphs[count_nodes(group) % ARRAY_LENGTH(cuda->graphs)];
	CUgraph graph = NULL;

	if (times == 1 && group->count < MIN_GRAPH_LAUNCHES)
		return launch_each(context, group, err);

	bool ok = capture(context, group, &graph, err) && update(cached, graph, group, err);
	for (uint64_t i = 0; ok && i < times; i++)
		ok = cuda_ok(driver.cuGraphLaunch(cached->handle, cuda->stream), "launch a graph",
		             err);
	if (graph)
		driver.cuGraphDestroy(graph);
	return ok;
}

bool cuda_launch_group(struct context *context, const struct launch *launches, size_t count,
                       uint64_t times, struct error *err)
{
	return launch_graph(context, &(struct group){launches, .count = count}, times, err);
}

bool cuda_launch_chain(struct context *context, const struct launch *launches,
                       struct chain_link *links, size_t count, struct memory *evidence,
                       struct error *err)
{
	return launch_graph(context, &(struct group){launches, count, links, evidence}, 1, err);
}
