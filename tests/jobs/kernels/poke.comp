#version 450
/* Adds 1 to one element, wherever that is. */
layout(binding = 0) buffer X { float x[]; };
layout(push_constant) uniform Values { int index; };

void main()
{
	x[index] += 1;
}
