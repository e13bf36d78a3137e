/* c = a * b, for `count` row-major float32 matrices of [m, k] and [k, n]. Bound by arithmetic.
 * K is cut into slices of `slice`, and c is [count, slices, m, n].
 *
 * A block computes ROWS x COLUMNS, and a thread THREAD_ROWS x THREAD_COLUMNS of that in registers,
 * as patches of 4 x 4 spread so that neighbours read adjacent vectors of shared memory. While one
 * DEPTH of K is multiplied out of one half of shared memory, the next is fetched for the other.
 * IS_ALIGNED says that k is a multiple of DEPTH, and n of 4. */
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments {
	Memory c;
	ConstMemory a, b;
	uint m, n, k, count, stride_a, stride_b, slice;
};

POINTER(One, float, 4);
POINTER(Four, vec4, 16);

const uint DOWN = ROWS / THREAD_ROWS, ACROSS = COLUMNS / THREAD_COLUMNS;
const uint A_VECTORS = ROWS * DEPTH / 4, A_LOADS = (A_VECTORS + THREADS - 1) / THREADS;
const uint B_VECTORS = DEPTH * COLUMNS / 4, B_LOADS = (B_VECTORS + THREADS - 1) / THREADS;

/* A's tile is transposed, and padded to spread the stores over the banks. */
shared vec4 a_tile[2][DEPTH][ROWS / 4 + 1];
shared vec4 b_tile[2][DEPTH][COLUMNS / 4];

u64 a_next[A_LOADS], b_next[B_LOADS];
vec4 a_fetched[A_LOADS], b_fetched[B_LOADS];

uvec2 a_place(uint load) /* (k, row) in the tile */
{
	uint index = (load * THREADS + gl_LocalInvocationID.x) % A_VECTORS;

	return uvec2(index % (DEPTH / 4) * 4, index / (DEPTH / 4));
}

uvec2 b_place(uint load) /* (column, k) in the tile */
{
	uint index = (load * THREADS + gl_LocalInvocationID.x) % B_VECTORS;

	return uvec2(index % (COLUMNS / 4) * 4, index / (COLUMNS / 4));
}

/* Zeros past the first `valid` elements. */
vec4 load_four(u64 address, int valid)
{
#if IS_ALIGNED
	return Four(address).value;
#else
	vec4 four = vec4(0);

	UNROLL for (int i = 0; i < 4; i++)
		if (i < valid)
			four[i] = One(address + 4 * i).value;
	return four;
#endif
}

void fetch(int depth_left, int columns_left)
{
	UNROLL for (uint i = 0; i < A_LOADS; i++) {
		a_fetched[i] = load_four(a_next[i], depth_left - int(a_place(i).x));
		a_next[i] += 4 * DEPTH;
	}
	UNROLL for (uint i = 0; i < B_LOADS; i++) {
		b_fetched[i] = load_four(b_next[i], int(b_place(i).y) < depth_left ? columns_left - int(b_place(i).x) : 0);
		b_next[i] += u64(n) * (4 * DEPTH);
	}
}

void stash(uint side)
{
	UNROLL for (uint i = 0; i < A_LOADS; i++)
		UNROLL for (uint j = 0; j < 4; j++)
			a_tile[side][a_place(i).x + j][a_place(i).y / 4][a_place(i).y % 4] = a_fetched[i][j];
	UNROLL for (uint i = 0; i < B_LOADS; i++)
		b_tile[side][b_place(i).y][b_place(i).x / 4] = b_fetched[i];
}

/* A warp covers a squarish patch, so that it reads few distinct vectors of either tile. */
uvec2 thread_place()
{
	const uint WIDE = ACROSS < 8 ? ACROSS : 8;
	uint thread = gl_LocalInvocationID.x;

	return uvec2(thread % WIDE + thread / (WIDE * DOWN) * WIDE, thread / WIDE % DOWN);
}

vec4 sums[THREAD_ROWS][THREAD_COLUMNS / 4];

void multiply(uint side, uvec2 place)
{
	UNROLL for (uint depth = 0; depth < DEPTH; depth++) {
		vec4 left[THREAD_ROWS / 4], right[THREAD_COLUMNS / 4];

		UNROLL for (uint i = 0; i < THREAD_ROWS / 4; i++)
			left[i] = a_tile[side][depth][i * DOWN + place.y];
		UNROLL for (uint j = 0; j < THREAD_COLUMNS / 4; j++)
			right[j] = b_tile[side][depth][j * ACROSS + place.x];
		UNROLL for (uint i = 0; i < THREAD_ROWS; i++)
			UNROLL for (uint j = 0; j < THREAD_COLUMNS / 4; j++)
				sums[i][j] = fma(vec4(left[i / 4][i % 4]), right[j], sums[i][j]);
	}
}

void store(u64 matrix, uvec2 corner, uvec2 place)
{
	UNROLL for (uint i = 0; i < THREAD_ROWS; i++) {
		UNROLL for (uint j = 0; j < THREAD_COLUMNS / 4; j++) {
			uint row = corner.y + (i / 4 * DOWN + place.y) * 4 + i % 4;
			uint column = corner.x + (j * ACROSS + place.x) * 4;
			u64 address = matrix + (u64(row) * n + column) * 4;

#if IS_ALIGNED
			if (row < m && column < n)
				Four(address).value = sums[i][j];
#else
			UNROLL for (uint lane = 0; lane < 4; lane++)
				if (row < m && column + lane < n)
					One(address + 4 * lane).value = sums[i][j][lane];
#endif
		}
	}
}

void main()
{
	uvec2 n_tiles = (uvec2(n, m) + uvec2(COLUMNS, ROWS) - 1) / uvec2(COLUMNS, ROWS);
	uint n_slices = (k + slice - 1) / slice;
	uint tile = block_number() % (n_tiles.x * n_tiles.y);
	uint product = block_number() / (n_tiles.x * n_tiles.y);
	uint batch = product / n_slices;
	uint first = product % n_slices * slice;
	uvec2 corner = uvec2(tile % n_tiles.x * COLUMNS, tile / n_tiles.x * ROWS);
	uvec2 place = thread_place();

	if (batch >= count)
		return;
	/* Rows and columns past the edge read the last ones again; their sums are never stored. */
	UNROLL for (uint i = 0; i < A_LOADS; i++)
		a_next[i] = u64(a) + 4 * (u64(batch) * stride_a + u64(min(corner.y + a_place(i).y, m - 1)) * k + first + a_place(i).x);
	UNROLL for (uint i = 0; i < B_LOADS; i++)
		b_next[i] = u64(b) + 4 * (u64(batch) * stride_b + u64(first + b_place(i).y) * n + min(corner.x + b_place(i).x, (n - 1) / 4 * 4));
	UNROLL for (uint i = 0; i < THREAD_ROWS; i++)
		UNROLL for (uint j = 0; j < THREAD_COLUMNS / 4; j++)
			sums[i][j] = vec4(0);

	int depth_left = int(min(slice, k - first));
	int columns_left = int(n - corner.x);
	uint side = 0;
	fetch(depth_left, columns_left);
	stash(side);
	barrier();
	for (depth_left -= DEPTH; depth_left > 0; depth_left -= DEPTH) {
		fetch(depth_left, columns_left);
		multiply(side, place);
		side ^= 1;
		stash(side);
		barrier();
	}
	multiply(side, place);
	store(u64(c) + u64(product) * m * n * 4, corner, place);
}
