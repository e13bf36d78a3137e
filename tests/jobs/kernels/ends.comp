#version 450
/* Copies the first and the last word of a buffer. */
layout(binding = 0) buffer Out { uint result[]; };
layout(binding = 1) readonly buffer In { uint first; uint rest[]; };
layout(push_constant) uniform Values { int n_words; };

void main()
{
	result[0] = first;
	result[1] = rest[n_words - 2];
}
