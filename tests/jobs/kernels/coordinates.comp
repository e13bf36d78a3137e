#version 450
layout(local_size_x = 2, local_size_y = 2) in;
layout(binding = 0) buffer Out { int result[]; };
layout(push_constant) uniform Values { int width; int height; };

void main()
{
	ivec2 at = ivec2(gl_GlobalInvocationID.xy);
	if (at.x < width && at.y < height)
		result[at.y * width + at.x] = 10 * at.y + at.x;
}
