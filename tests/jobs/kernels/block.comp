#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_scalar_block_layout : require
/* Returns VALUE, an expression over the MEMBERS of the block `b`, which is a BLOCK. */
layout(constant_id = 0) const int N = 1;
struct Pair { vec3 p, v; };
struct Mixed { float weight; int id; };
struct Row { int a[N]; };

layout(binding = 0) buffer Out { float o; };
#ifdef BLOCK
layout(binding = 1) BLOCK Block { MEMBERS } b;
#else
layout(buffer_reference) buffer Reference;
#ifdef ALIGN
layout(buffer_reference, buffer_reference_align = ALIGN) buffer Reference { MEMBERS };
#else
layout(buffer_reference) buffer Reference { MEMBERS };
#endif
layout(push_constant) uniform Arguments { Reference b; };
#endif

void main()
{
	o = float(VALUE);
}
