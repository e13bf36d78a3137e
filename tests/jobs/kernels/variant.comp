#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
/* Doubles x into y, after spinning for some rounds, unless it has a FLAW. */
#define WRONG 1
#define OVERRUNS 2
#define CRASHES 3
#define DOES_NOT_COMPILE 4
#if FLAW == DOES_NOT_COMPILE
#error flawed
#endif
layout(local_size_x = 4) in;
layout(buffer_reference) buffer Pointer { int value; };
layout(binding = 0) buffer Y { uint y[]; };
layout(binding = 1) readonly buffer X { uint x[]; };
layout(push_constant) uniform Values { uint rounds; };

void main()
{
	uint i = gl_LocalInvocationID.x, noise = x[i];

	for (uint round = 0; round < rounds; round++)
		noise = noise * noise + round;
	/* No x is 0, but the compiler cannot know that. */
	y[i] = x[i] == 0 ? noise : 2 * x[i] + uint(FLAW == WRONG && i == 2);
	if (FLAW == OVERRUNS)
		y[i + 4] = 0;
	if (FLAW == CRASHES)
		Pointer(uvec2(8 * x[0], 0)).value = 1;
}
