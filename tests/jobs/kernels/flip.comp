#version 450

layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, FORMAT) uniform readonly image2D source;
layout(binding = 1, FORMAT) uniform writeonly image2D target;

// Mirrors left and right, and reverses the channels.
void main()
{
	ivec2 at = ivec2(gl_GlobalInvocationID.xy);
	ivec2 size = imageSize(source);

	if (all(lessThan(at, size)))
		imageStore(target, ivec2(size.x - 1 - at.x, at.y), imageLoad(source, at).SWIZZLE);
}
