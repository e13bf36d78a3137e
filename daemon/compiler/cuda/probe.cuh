/* Included before every kernel, to have the compiler spell out a kernel's parameter types.
 * __gpud_probe<__gpud::__describe<decltype(&kernel)>::__type> is an empty kernel whose mangled name
 * holds four rows of numbers, with one number a parameter in each; probe.c reads them.
 * Every name is a reserved one, so that none meets a user's macro. */
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444, 20199 /* some vector types are deprecated */

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace __gpud {

typedef unsigned long long __number;

/* The low byte is 1 + a dtype, in the order of dtypes.def, or 0 if the type is opaque. */
enum : __number { __lane = 1 << 8, __pointer = 1 << 16, __constant = 1 << 17, __void = 1 << 18 };

template <__number _Value> struct __is {
	enum : __number { __value = _Value }; /* a constexpr would become a device variable */
};

template <class _Type, bool = __is_enum(_Type)> struct __code : __is<0> {};
template <class _Type> struct __code<_Type, true> : __code<__underlying_type(_Type)> {};

#define __GPUD_TYPE(_Type, _Value) \
	template <> struct __code<_Type, false> : __is<_Value> {};
#define __GPUD_TYPES(_Type, _Vector, _Value)            \
	__GPUD_TYPE(_Type, _Value)                      \
	__GPUD_TYPE(_Vector##1, _Value)                 \
	__GPUD_TYPE(_Vector##2, _Value + 2 * __lane)    \
	__GPUD_TYPE(_Vector##3, _Value + 3 * __lane)    \
	__GPUD_TYPE(_Vector##4, _Value + 4 * __lane)

__GPUD_TYPE(void, __void)
__GPUD_TYPE(bool, 1)
__GPUD_TYPE(char, 2)
__GPUD_TYPES(signed char, char, 2)
__GPUD_TYPES(short, short, 3)
__GPUD_TYPES(int, int, 4)
__GPUD_TYPES(long, long, 5)
__GPUD_TYPES(long long, longlong, 5)
__GPUD_TYPES(unsigned char, uchar, 6)
__GPUD_TYPES(unsigned short, ushort, 7)
__GPUD_TYPES(unsigned, uint, 8)
__GPUD_TYPE(dim3, 8 + 3 * __lane)
__GPUD_TYPES(unsigned long, ulong, 9)
__GPUD_TYPES(unsigned long long, ulonglong, 9)
__GPUD_TYPE(__half, 10)
__GPUD_TYPE(__half2, 10 + 2 * __lane)
__GPUD_TYPE(__nv_bfloat16, 11)
__GPUD_TYPE(__nv_bfloat162, 11 + 2 * __lane)
__GPUD_TYPES(float, float, 12)
__GPUD_TYPES(double, double, 13)
#if __CUDACC_VER_MAJOR__ >= 13
__GPUD_TYPE(double4_16a, 13 + 4 * __lane)
__GPUD_TYPE(double4_32a, 13 + 4 * __lane)
#endif

/* A pointee may be incomplete, and then has no alignment. */
template <class _Type, class = void> struct __alignment : __is<1> {};
template <class _Type>
struct __alignment<_Type, decltype((void)sizeof(_Type))> : __is<alignof(_Type)> {};

template <class _Type> struct __bare { typedef _Type __type; };
template <class _Type> struct __bare<_Type *> { typedef __number __type; };
template <class _Type> struct __element : __bare<_Type> { enum : __number { __flags = 0 }; };
template <class _Type> struct __element<volatile _Type> : __element<_Type> {};
template <class _Type> struct __element<const _Type> : __element<_Type> {
	enum : __number { __flags = __constant };
};
template <class _Type> struct __element<const volatile _Type> : __element<const _Type> {};
template <class _Type, size_t _Count> struct __element<_Type[_Count]> : __element<_Type> {};
template <class _Type, size_t _Count>
struct __element<const _Type[_Count]> : __element<const _Type> {};

template <class _Type> struct __parameter : __code<_Type> {
	enum : __number { __target_alignment = 1 };
};
template <class _Type> struct __parameter<_Type *> {
	typedef typename __element<_Type>::__type __target;
	enum : __number {
		__value = __number(__code<__target>::__value) + __pointer + __element<_Type>::__flags,
		__target_alignment = __alignment<__target>::__value
	};
};
template <class _Type> struct __parameter<_Type *__restrict__> : __parameter<_Type *> {};

template <__number...> struct __rows;
template <class> struct __describe;
template <class... _Types> struct __describe<void (*)(_Types...)> {
	typedef __rows<__parameter<_Types>::__value..., sizeof(_Types)..., alignof(_Types)...,
	               __parameter<_Types>::__target_alignment...>
		__type;
};
#if __cplusplus >= 201703L
template <class... _Types>
struct __describe<void (*)(_Types...) noexcept> : __describe<void (*)(_Types...)> {};
#endif

} // namespace __gpud

template <class> __global__ void __gpud_probe() {}

#pragma nv_diagnostic pop
