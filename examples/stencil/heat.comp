#version 450
/* One step of the heat equation. The border keeps its temperature. */
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) writeonly buffer Next { float next[]; };
layout(binding = 1) readonly buffer Now { float now[]; };
layout(push_constant) uniform Values { ivec2 size; float rate; };

void main()
{
	ivec2 at = ivec2(gl_GlobalInvocationID.xy);
	int i = at.y * size.x + at.x;

	if (any(greaterThanEqual(at, size)))
		return;
	float value = now[i];
	if (all(greaterThan(at, ivec2(0))) && all(lessThan(at, size - 1)))
		value += rate * (now[i - 1] + now[i + 1] + now[i - size.x] + now[i + size.x] - 4 * value);
	next[i] = value;
}
