/* The twin of kernels/reduce_rows.cu. Lanes merge through shared memory, so that it depends on no
 * subgroup size. */
layout(push_constant) uniform Arguments {
	Memory destination, indices_out;
	ConstMemory source, indices_in;
	Index outer, axis_length;
	u64 full_length;
	uint chunk;
	Index n_chunks;
};

const uint GROUPS = THREADS / LANES;

shared Total totals[ROWS][THREADS];
shared uint indices[FINDS ? ROWS : 1][THREADS];

void take_each(inout Result result, bool masks, uvec4 loaded[LOADS], uint first, uint count)
{
	UNROLL for (int i = 0; i < LOADS; i++) {
		UNROLL for (int j = 0; j < WIDTH; j++) {
			uint at = first + i * LANES * WIDTH + j;

			take(result, !masks || at < count ? element(loaded[i], j) : neutral(), at);
		}
	}
}

/* Leaves each group's results in its first lane. */
void merge_lanes(inout Result results[ROWS])
{
	uint thread = gl_LocalInvocationID.x;
	uint lane = thread % LANES;

	/* Eight at a time, to need few barriers. */
	UNROLL for (uint left = LANES; left > 1; left = (left + 7) / 8) {
		uint staying = (left + 7) / 8;

		UNROLL for (int r = 0; r < ROWS; r++) {
			if (lane >= staying && lane < left) {
				totals[r][thread] = results[r].total;
				if (FINDS)
					indices[FINDS ? r : 0][thread] = results[r].index;
			}
		}
		barrier();
		if (lane < staying) {
			UNROLL for (int r = 0; r < ROWS; r++)
				UNROLL for (uint i = 1; i < 8; i++)
					if (i * staying < left)
						merge(results[r], totals[r][thread + i * staying],
						      FINDS ? indices[FINDS ? r : 0][thread + i * staying] : 0);
		}
	}
}

void main()
{
	Index first_item = Index(block_number()) * GROUPS * ROWS + gl_LocalInvocationID.x / LANES;
	Result results[ROWS];
	u64 vectors[ROWS];
	uint skips[ROWS], counts[ROWS];
	uint longest = 0;

	UNROLL for (int r = 0; r < ROWS; r++) {
		Index item = first_item + r * GROUPS;
		Index row = IS_LAST == 1 ? item : item / n_chunks;
		Index first = IS_LAST == 1 ? Index(0) : item % n_chunks * chunk;
		Index start = row * axis_length + first;

		results[r] = no_result();
		vectors[r] = u64(source) + u64(start / WIDTH) * VECTOR_BYTES;
		counts[r] = row < outer ? uint(min(axis_length - first, Index(chunk))) : 0;
		skips[r] = counts[r] > 0 ? uint(start % WIDTH) : 0;
		longest = max(longest, skips[r] + counts[r]);
	}

	for (uint pass = gl_LocalInvocationID.x % LANES; pass * WIDTH < longest; pass += LANES * LOADS) {
		uvec4 loaded[ROWS][LOADS];

		/* Past its end a row repeats its last vector, which keeps branches from between the loads. */
		UNROLL for (int r = 0; r < ROWS; r++) {
			uint last = (max(skips[r] + counts[r], 1) - 1) / WIDTH;
			u64 row = counts[r] > 0 ? vectors[r] : u64(source);

			UNROLL for (int i = 0; i < LOADS; i++)
				loaded[r][i] = WORDS(AT(Vector, row, min(pass + i * LANES, last)));
		}
		UNROLL for (int r = 0; r < ROWS; r++) {
			uint first = pass * WIDTH - skips[r];

			if (LANES >= 32 && first < counts[r] && first + ((LOADS - 1) * LANES + 1) * WIDTH <= counts[r])
				take_each(results[r], false, loaded[r], first, 0);
			else
				take_each(results[r], true, loaded[r], first, counts[r]);
			end_pass(results[r]);
		}
	}

	merge_lanes(results);
	UNROLL for (int r = 0; r < ROWS; r++) {
		Index item = first_item + r * GROUPS;

		if (gl_LocalInvocationID.x % LANES == 0 && item < outer * n_chunks) {
#if FINDS && IS_LAST
			AT(Position, destination, item) = position(results[r], 0, indices_in, item * axis_length, 1);
#else
			AT(Output, destination, item) = Out(value(results[r], full_length));
#endif
#if FINDS && !IS_LAST
			AT(Position, indices_out, item) = position(results[r], item % n_chunks * chunk, indices_in,
			                                           item / n_chunks * axis_length, 1);
#endif
		}
	}
}
