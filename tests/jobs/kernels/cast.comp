#version 450
#extension GL_EXT_buffer_reference : require
/* Writes what it promised only to read. */
layout(buffer_reference) buffer Floats { float at[]; };
layout(buffer_reference) readonly buffer Inputs { float at[]; };
layout(push_constant) uniform Values { Inputs x; };

void main()
{
	Floats(x).at[0] = -1;
}
