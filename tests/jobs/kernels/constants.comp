#version 450

layout(local_size_x_id = 0, local_size_y = 1) in;
layout(constant_id = 1) const int BIAS = 10;
layout(constant_id = 2) const float SCALE = 1.0;
layout(constant_id = 7) const bool REVERSE = false;
layout(binding = 0) writeonly buffer Out { float result[]; };

shared float staged[gl_WorkGroupSize.x];

void main()
{
	uint i = gl_LocalInvocationID.x;

	staged[i] = SCALE * i + BIAS;
	barrier();
	result[gl_GlobalInvocationID.x] = staged[REVERSE ? gl_WorkGroupSize.x - 1 - i : i];
}
