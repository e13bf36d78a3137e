#version 450
/* Counts the rounds of two nested loops, which an early return may skip. */
layout(local_size_x = 2) in;
layout(binding = 0) buffer Out { uint result[]; };
layout(push_constant) uniform Values { uint outer; uint inner; };

void main()
{
	barrier();
	if (gl_LocalInvocationID.x == 1)
		return;
	for (uint i = 0; i < outer; i++)
		for (uint j = 0; j < inner; j++)
			atomicAdd(result[0], 1);
}
