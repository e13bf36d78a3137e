/* c = a b, for square matrices. A block of SIDE x SIDE threads makes ROWS x COLUMNS of c, and
 * takes a and b through shared memory DEPTH at a time. */
template <int ROWS, int COLUMNS, int DEPTH, int SIDE>
__global__ void __launch_bounds__(SIDE * SIDE) gemm(float *c, const float *a, const float *b, int n)
{
	static_assert(ROWS % SIDE == 0 && COLUMNS % SIDE == 0, "the threads must divide the tile");
	__shared__ float left[DEPTH][ROWS + 1], right[DEPTH][COLUMNS];
	float sums[ROWS / SIDE][COLUMNS / SIDE] = {};
	int top = blockIdx.y * ROWS, edge = blockIdx.x * COLUMNS;
	int x = threadIdx.x, y = threadIdx.y;

	for (int start = 0; start < n; start += DEPTH) {
		for (int i = y * SIDE + x; i < ROWS * DEPTH; i += SIDE * SIDE) {
			int row = top + i / DEPTH, k = start + i % DEPTH;
			left[i % DEPTH][i / DEPTH] = row < n && k < n ? a[row * n + k] : 0;
		}
		for (int i = y * SIDE + x; i < DEPTH * COLUMNS; i += SIDE * SIDE) {
			int k = start + i / COLUMNS, column = edge + i % COLUMNS;
			right[i / COLUMNS][i % COLUMNS] = k < n && column < n ? b[k * n + column] : 0;
		}
		__syncthreads();
#pragma unroll 4
		for (int k = 0; k < DEPTH; k++)
			for (int i = 0; i < ROWS / SIDE; i++)
				for (int j = 0; j < COLUMNS / SIDE; j++)
					sums[i][j] += left[k][y + i * SIDE] * right[k][x + j * SIDE];
		__syncthreads();
	}
	for (int i = 0; i < ROWS / SIDE; i++) {
		for (int j = 0; j < COLUMNS / SIDE; j++) {
			int row = top + y + i * SIDE, column = edge + x + j * SIDE;
			if (row < n && column < n)
				c[row * n + column] = sums[i][j];
		}
	}
}
