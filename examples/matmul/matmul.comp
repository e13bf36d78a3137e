#version 450
/* c = a b, for square matrices. Each thread makes 4 x 4 of c, so n is a multiple of 4. */
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) writeonly buffer C { vec4 c[]; };
layout(binding = 1) readonly buffer A { vec4 a[]; };
layout(binding = 2) readonly buffer B { vec4 b[]; };
layout(push_constant) uniform Size { uint n; };

/* Each row of a tile becomes a column of a mat4, which transposes it. */
#define TILE(m, at) mat4(m[at], m[at + n / 4], m[at + n / 2], m[at + n / 4 * 3])

void main()
{
	uvec2 tile = gl_GlobalInvocationID.xy;
	mat4 sum = mat4(0);

	if (tile.x >= n / 4 || tile.y >= n / 4)
		return;
	for (uint k = 0; k < n / 4; k++)
		sum += TILE(b, k * n + tile.x) * TILE(a, tile.y * n + k);
	for (uint i = 0; i < 4; i++)
		c[tile.y * n + i * n / 4 + tile.x] = sum[i];
}
