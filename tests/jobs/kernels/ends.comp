#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
/* Copies the first and the last word of a buffer. */
layout(binding = 0) buffer Out { uint result[]; };
layout(binding = 1) readonly buffer In { uint first; uint rest[]; };
layout(binding = 1) readonly buffer Wide { uint64_t wide[]; }; /* so that it takes those too */
layout(push_constant) uniform Values { int n_words; };

void main()
{
	result[0] = first;
	result[1] = rest[n_words - 2];
}
