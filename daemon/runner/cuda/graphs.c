/* Groups of launches go as CUDA graphs, at a quarter of the cost. Making a graph takes longer than
 * launching one by one, but changing one that has as many launches is quick. So each group is
 * captured anew, and becomes an update of the last graph of its size. */
#include "daemon/runner/cuda/context.h"

enum { MIN_GRAPH_LAUNCHES = 4 };

static bool launch_each(struct context *context, const struct launch *launches, size_t count,
                        struct error *err)
{
	for (size_t i = 0; i < count; i++)
		if (!cuda_launch(context, &launches[i], err))
			return false;
	return true;
}

static bool capture(struct context *context, const struct launch *launches, size_t count,
                    CUgraph *graph, struct error *err)
{
	CUstream stream = cuda_context(context)->stream;

	if (!cuda_ok(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
	             "make a graph", err))
		return false;

	bool ok = launch_each(context, launches, count, err);
	CUresult result = driver.cuStreamEndCapture(stream, graph);
	return ok && cuda_ok(result, "make a graph", err);
}

/* An update succeeds, yet leaves a launch's cluster as it was. So only plain launches are updated.
 */
static bool update(struct cached_graph *cached, CUgraph graph, const struct launch *launches,
                   size_t count, struct error *err)
{
	bool are_plain = true;

	for (size_t i = 0; i < count; i++)
		are_plain &= cuda_launch_is_plain(&launches[i]);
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

bool cuda_launch_group(struct context *context, const struct launch *launches, size_t count,
                       uint64_t times, struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	struct cached_graph *cached = &cuda->graphs[count % ARRAY_LENGTH(cuda->graphs)];
	CUgraph graph = NULL;

	if (times == 1 && count < MIN_GRAPH_LAUNCHES)
		return launch_each(context, launches, count, err);

	bool ok = capture(context, launches, count, &graph, err) &&
	          update(cached, graph, launches, count, err);
	for (uint64_t i = 0; ok && i < times; i++)
		ok = cuda_ok(driver.cuGraphLaunch(cached->handle, cuda->stream), "launch a graph",
		             err);
	if (graph)
		driver.cuGraphDestroy(graph);
	return ok;
}
