#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Y { float y[]; };
layout(binding = 1) readonly buffer X { float x[]; };
layout(push_constant) uniform Values { int n; float a; };

void main()
{
	int i = int(gl_GlobalInvocationID.x);
	if (i < n)
		y[i] += a * x[i];
}
