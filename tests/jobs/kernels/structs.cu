/* Returns VALUE, an expression over `x`, which is a T. */
struct Pair { float3 p, v; };
struct Mixed { int id; float weight; };
struct Counts { unsigned a, b; };
struct Rgb { unsigned char r, g, b; };
struct alignas(16) Padded { float x, y, z; };
struct alignas(16) Pack { float lanes[8]; };
struct Nested { Mixed parts[2]; double total; };
struct View { const Mixed *rows; unsigned long long address; };
struct Node { Node *next; int value; };
struct Spaced { char a; alignas(2) char b; int c; };
#pragma pack(push, 1)
struct Tight { char a; int b; };
#pragma pack(pop)

/* The members of these cannot be found. */
struct Vector {
	float x, y, z;
	__device__ Vector() {}
};
struct Bits { unsigned low : 4, high : 4; double rest; };
struct Derived : Mixed { int more; };
struct Tagged { int tag; union { int i; float f; }; };
struct Wide { int a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9,
	c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, d0, d1, d2, d3; };
struct Body { Vector at; int id; };

typedef float (*Rows)[6];

__global__ void k(float *o, T x)
{
	*o = VALUE;
}

#ifdef HOST_CODE
int main()
{
	cudaDeviceSynchronize();
}
#endif
