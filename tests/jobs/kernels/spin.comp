#version 450
/* Takes a few nanoseconds a round on any device. */
layout(binding = 0) buffer Out { uint result[]; };
layout(push_constant) uniform Values { uint rounds; };

void main()
{
	uint x = result[0];
	for (uint i = 0; i < rounds; i++)
		x = x * x + i;
	result[0] = x;
}
