#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference) buffer Pointer { int value; };
layout(binding = 0) buffer Out { int result[]; };

void main()
{
	Pointer(uvec2(result[0], 0)).value = 1;
}
