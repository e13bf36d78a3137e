#version 450
/* Weighs each pixel's 3 x 3 neighbours. Pixels beyond the edge repeat the edge. */
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0, rgba8) writeonly uniform image2D filtered;
layout(binding = 1, rgba8) readonly uniform image2D photo;
layout(push_constant) uniform Values { float weights[9]; };

void main()
{
	ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(photo);
	vec4 sum = vec4(0);

	if (any(greaterThanEqual(at, size)))
		return;
	for (int i = 0; i < 9; i++)
		sum += weights[i] * imageLoad(photo, clamp(at + ivec2(i % 3, i / 3) - 1, ivec2(0), size - 1));
	imageStore(filtered, at, sum);
}
