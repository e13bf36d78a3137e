/* Each kernel copies one box of a 2D tensor map, of at most 1,024 floats, to `out`. */
#include <cuda.h>

__device__ void fetch(float *out, const CUtensorMap *map, int row, int column, int count)
{
	__shared__ alignas(1024) float box[1024];
	__shared__ unsigned long long arrived;
	unsigned barrier = __cvta_generic_to_shared(&arrived);

	asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;"
	             "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
	             "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
	             " [%2], [%3, {%4, %5}], [%0];"
	             "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;"
	             " @!done bra again; }"
	             :: "r"(barrier), "r"(4 * count), "r"((unsigned)__cvta_generic_to_shared(box)),
	                "l"(map), "r"(column), "r"(row) : "memory");
	for (int i = 0; i < count; i++)
		out[i] = box[i];
}

struct Source {
	int row;
	CUtensorMap map;
	int column;
};

class Hidden {
	int row;
	CUtensorMap map;

public:
	__device__ void copy(float *out, int count) const { fetch(out, &map, row, 0, count); }
};

__global__ void by_value(float *out, const __grid_constant__ CUtensorMap map, int row, int column,
                         int count)
{
	fetch(out, &map, row, column, count);
}

__global__ void in_struct(float *out, const __grid_constant__ Source source, int count)
{
	fetch(out, &source.map, source.row, source.column, count);
}

__global__ void in_class(float *out, const __grid_constant__ Hidden source, int count)
{
	source.copy(out, count);
}

__global__ void by_pointer(float *out, const CUtensorMap *maps, int index, int count)
{
	fetch(out, maps + index, 0, 0, count);
}

__global__ void on_stack(float *out, CUtensorMap map) { fetch(out, &map, 0, 0, 4); }

/* Writes 1, 2, 3 and 4 to the start of a row. */
__global__ void store(const __grid_constant__ CUtensorMap map, int row)
{
	__shared__ alignas(128) float box[4];

	for (int i = 0; i < 4; i++)
		box[i] = i + 1;
	asm volatile("fence.proxy.async.shared::cta;"
	             "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
	             "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
	             :: "l"(&map), "r"(0), "r"(row), "r"((unsigned)__cvta_generic_to_shared(box))
	             : "memory");
}
