#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_ARB_gpu_shader_int64 : require
/* Each thread adds 1 to an element of x, from `first` on, wherever that is. */
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Inputs { float at[]; };
layout(push_constant) uniform Values { Inputs before; Floats x; Inputs after; int first; uint count; };

void main()
{
	uint i = gl_GlobalInvocationID.x;

	if (i < count)
		Floats(uint64_t(x) + uint64_t(4 * (int64_t(first) + int64_t(i)))).at[0] += 1;
}
