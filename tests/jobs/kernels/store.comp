#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : enable
/* Writes its argument, of the type T. */
#define unsigned uint
#define long int64_t
#define int2 ivec2
#define float4 vec4
layout(binding = 0) buffer Out { T result[]; };
layout(push_constant) uniform Values { T value; };

void main()
{
	result[0] = value;
}
