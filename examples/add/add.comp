#version 450
layout(local_size_x = 5) in;
layout(binding = 0) writeonly buffer C { int c[]; };
layout(binding = 1) readonly buffer A { int a[]; };
layout(binding = 2) readonly buffer B { int b[]; };

void main()
{
	uint i = gl_LocalInvocationID.x;
	c[i] = a[i] + b[i];
}
