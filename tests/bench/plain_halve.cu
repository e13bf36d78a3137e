/* One mip level of side x side, with a thread for each pixel. */
__global__ void k(float4 *out, const float4 *in, int side)
{
	int x = blockIdx.x * blockDim.x + threadIdx.x;
	int y = blockIdx.y * blockDim.y + threadIdx.y;

	if (x >= side || y >= side)
		return;
	const float4 *top = in + 4 * y * side + 2 * x, *bottom = top + 2 * side;
	float4 a = top[0], b = top[1], c = bottom[0], d = bottom[1];
	out[y * side + x] = {(a.x + b.x + c.x + d.x) / 4, (a.y + b.y + c.y + d.y) / 4,
	                     (a.z + b.z + c.z + d.z) / 4, (a.w + b.w + c.w + d.w) / 4};
}
