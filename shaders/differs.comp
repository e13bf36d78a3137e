/* The twin of kernels/differs.cu, which has the contract. */
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments {
	Memory flag;
	ConstMemory a, b;
	u64 size, mends;
};

POINTER(Word, uint, 4);

void main()
{
	u64 stride = gl_NumWorkGroups.x * THREADS;

	for (u64 i = gl_GlobalInvocationID.x; 4 * i < size; i += stride) {
		uint inside = ~0u >> 8 * (4 - uint(min(size - 4 * i, 4)));
		uint changed = (AT(Word, a, i) ^ AT(Word, b, i)) & inside;

		if (changed != 0 && mends != 0)
			AT(Word, a, i) ^= changed;
		else if (changed != 0)
			AT(Word, flag, 0) = 1;
	}
}
