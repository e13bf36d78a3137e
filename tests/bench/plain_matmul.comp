#version 450
/* One thread for each element of c = a * b, all n x n. */
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) writeonly buffer C { float c[]; };
layout(binding = 1) readonly buffer A { float a[]; };
layout(binding = 2) readonly buffer B { float b[]; };
layout(push_constant) uniform Sizes { uint n; };

void main()
{
	uvec2 at = gl_GlobalInvocationID.xy;
	float sum = 0;

	for (uint i = 0; i < n; i++)
		sum += a[at.y * n + i] * b[i * n + at.x];
	c[at.y * n + at.x] = sum;
}
