#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_ARB_gpu_shader_int64 : require
/* Looks for a value among `count` elements of x, from `first` on, wherever that is. */
layout(local_size_x = 256) in;
layout(binding = 0) buffer Found { int found[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Inputs { float at[]; };
layout(push_constant) uniform Values { Inputs x; float value; int first; uint count; };

void main()
{
	uint i = gl_GlobalInvocationID.x;

	if (i < count &&
	    Inputs(uint64_t(x) + uint64_t(4 * (int64_t(first) + int64_t(i)))).at[0] == value)
		found[0] = 1;
}
