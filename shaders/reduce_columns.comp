/* The twin of kernels/reduce_columns.cu. */
layout(push_constant) uniform Arguments {
	Memory destination, indices_out;
	ConstMemory source, indices_in;
	Index outer, axis_length;
	u64 full_length;
	uint chunk;
	Index n_chunks, inner;
	uint across, down;
};

#if STACKED
shared Total totals[WIDTH][THREADS];
shared uint indices[FINDS ? WIDTH : 1][THREADS];

/* Leaves the group's results in its top row of threads. */
void merge_down(inout Result results[WIDTH], uint y)
{
	uint thread = gl_LocalInvocationID.x;

	for (uint left = down; left > 1; left -= left / 2) {
		uint staying = left - left / 2;

		if (y >= staying && y < left) {
			UNROLL for (int i = 0; i < WIDTH; i++) {
				totals[i][thread] = results[i].total;
				if (FINDS)
					indices[FINDS ? i : 0][thread] = results[i].index;
			}
		}
		barrier();
		if (y + staying < left) {
			UNROLL for (int i = 0; i < WIDTH; i++)
				merge(results[i], totals[i][thread + staying * across],
				      FINDS ? indices[FINDS ? i : 0][thread + staying * across] : 0);
		}
	}
}
#endif

/* Past the chunk's end it repeats its first row, which keeps branches from between the loads. */
void take_pass(inout Result results[WIDTH], bool masks, u64 next, u64 stride, uint row, uint count)
{
	uvec4 loaded[LOADS];

	UNROLL for (int i = 0; i < LOADS; i++)
		loaded[i] = WORDS(Vector(!masks || row + i * down < count ? next + i * stride : next).value);
	UNROLL for (int column = 0; column < WIDTH; column++) {
		UNROLL for (int i = 0; i < LOADS; i++)
			take(results[column], !masks || row + i * down < count ? element(loaded[i], column) : neutral(),
			     row + i * down);
		end_pass(results[column]);
	}
}

/* Four results at a time leave as whole vectors, where the types allow. */
#if WIDTH % 4 == 0
POINTER(Positions, i64vec2, 16);
#endif
#if WIDTH % 4 == 0 && OUT == FLOAT32
POINTER(Outputs, vec4, 16);
#endif

void store_positions(Memory to, Index at, int64_t positions[WIDTH])
{
#if WIDTH % 4 == 0
	UNROLL for (int i = 0; i < WIDTH; i += 2)
		AT(Positions, to, (at + i) / 2) = i64vec2(positions[i], positions[i + 1]);
#else
	UNROLL for (int i = 0; i < WIDTH; i++)
		AT(Position, to, at + i) = positions[i];
#endif
}

void store_values(Index at, Result results[WIDTH])
{
#if WIDTH % 4 == 0 && OUT == FLOAT32
	UNROLL for (int i = 0; i < WIDTH; i += 4)
		AT(Outputs, destination, (at + i) / 4) = vec4(value(results[i], full_length), value(results[i + 1], full_length),
		                                              value(results[i + 2], full_length), value(results[i + 3], full_length));
#else
	UNROLL for (int i = 0; i < WIDTH; i++)
		AT(Output, destination, at + i) = Out(value(results[i], full_length));
#endif
}

void main()
{
	uint thread = gl_LocalInvocationID.x;
	Index n_vectors = inner / WIDTH;
	Index n_tiles = (n_vectors + across - 1) / across;
	uint groups = THREADS / (across * down);
	uint group = thread / (across * down);
	uint y = STACKED == 1 ? thread / across % down : 0;
	Index tile = Index(block_number()) * groups + group;
	Index item = tile / n_tiles;
	Index x = tile % n_tiles * across + thread % across;
	Index slab = IS_LAST == 1 ? item : item / n_chunks;
	Index first = IS_LAST == 1 ? Index(0) : item % n_chunks * chunk;
	bool works = group < groups && slab < outer && x < n_vectors;
	uint count = works ? uint(min(axis_length - first, Index(chunk))) : 0;
	Result results[WIDTH];

	UNROLL for (int i = 0; i < WIDTH; i++)
		results[i] = no_result();

	u64 next = u64(source) + u64((slab * axis_length + first + y) * n_vectors + x) * VECTOR_BYTES;
	u64 stride = u64(down) * n_vectors * VECTOR_BYTES;
	uint row = y;
	for (; row + (LOADS - 1) * down < count; row += LOADS * down, next += LOADS * stride)
		take_pass(results, false, next, stride, row, count);
	if (row < count)
		take_pass(results, true, next, stride, row, count);
#if STACKED
	merge_down(results, group < groups ? y : down);
#endif
	if (!works || y > 0)
		return;

#if FINDS
	int64_t positions[WIDTH];
	UNROLL for (int i = 0; i < WIDTH; i++)
		positions[i] = position(results[i], first, indices_in, slab * axis_length * inner + x * WIDTH + i, inner);
#if IS_LAST
	store_positions(destination, item * inner + x * WIDTH, positions);
#else
	store_positions(indices_out, item * inner + x * WIDTH, positions);
#endif
#endif
#if !FINDS || !IS_LAST
	store_values(item * inner + x * WIDTH, results);
#endif
}
