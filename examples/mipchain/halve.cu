/* Each pixel of `small` is the mean of 2 x 2 of `large`. A side of 1 stays 1. */
__global__ void halve(float4 *small, int2 small_size, const float4 *large, int2 large_size)
{
	int x = blockIdx.x * blockDim.x + threadIdx.x;
	int y = blockIdx.y * blockDim.y + threadIdx.y;
	float4 sum = {};

	if (x >= small_size.x || y >= small_size.y)
		return;
	for (int i = 0; i < 4; i++) {
		int column = min(2 * x + i % 2, large_size.x - 1);
		int row = min(2 * y + i / 2, large_size.y - 1);
		float4 pixel = large[row * large_size.x + column];

		sum = {sum.x + pixel.x, sum.y + pixel.y, sum.z + pixel.z, sum.w + pixel.w};
	}
	small[y * small_size.x + x] = {sum.x / 4, sum.y / 4, sum.z / 4, sum.w / 4};
}
