/* Included before every kernel, to have the compiler spell out the types of parameters.
 * __gpud_probe<__gpud::__describe<decltype(&kernel)>::__type> is an empty kernel whose mangled name
 * holds a list of numbers, which probe.c reads. Each type takes four: a code, its size, its
 * alignment and a count. After them comes a pointer's pointee, an array's element, or the offset
 * and the type of each member of a struct.
 * Every name is a reserved one, so that none meets a user's macro. */
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444, 20199 /* some vector types are deprecated */

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace __gpud {

typedef unsigned long long __number;

/* A code's low byte is 1 + a dtype, in the order of dtypes.def, or 0 for any other type. */
enum : __number {
	__lane = 1 << 8,
	__pointer = 1 << 16,
	__constant = 1 << 17,
	__void = 1 << 18,
	__array = 1 << 19,
	__struct = 1 << 20,
	__byte = 1 << 21,
	__minifloat = 1 << 24, /* times its number in probe.c's list */
};

template <__number _Value> struct __is {
	enum : __number { __value = _Value }; /* a constexpr would become a device variable */
};

template <__number...> struct __list { typedef __list __type; };

/* Eight at a time, since a kernel can have more parameters than templates can nest. */
template <class _List, class...> struct __join : _List {};
template <__number... _A, __number... _B, class... _Rest>
struct __join<__list<_A...>, __list<_B...>, _Rest...> : __join<__list<_A..., _B...>, _Rest...> {};
template <__number... _A, __number... _B, __number... _C, __number... _D, __number... _E,
          __number... _F, __number... _G, __number... _H, class... _Rest>
struct __join<__list<_A...>, __list<_B...>, __list<_C...>, __list<_D...>, __list<_E...>,
              __list<_F...>, __list<_G...>, __list<_H...>, _Rest...>
    : __join<__list<_A..., _B..., _C..., _D..., _E..., _F..., _G..., _H...>, _Rest...> {};

template <class _Type, bool = __is_enum(_Type)> struct __code : __is<0> {};
template <class _Type> struct __code<_Type, true> : __code<__underlying_type(_Type)> {};

#define __GPUD_TYPE(_Type, _Value) \
	template <> struct __code<_Type, false> : __is<_Value> {};
#define __GPUD_ALIGNED_TYPES(_Vector, _Value)            \
	__GPUD_TYPE(_Vector##4_16a, _Value + 4 * __lane) \
	__GPUD_TYPE(_Vector##4_32a, _Value + 4 * __lane)
#define __GPUD_TYPES(_Type, _Vector, _Value)            \
	__GPUD_TYPE(_Type, _Value)                      \
	__GPUD_TYPE(_Vector##1, _Value)                 \
	__GPUD_TYPE(_Vector##2, _Value + 2 * __lane)    \
	__GPUD_TYPE(_Vector##3, _Value + 3 * __lane)    \
	__GPUD_TYPE(_Vector##4, _Value + 4 * __lane)

__GPUD_TYPE(void, __void)
__GPUD_TYPE(bool, 1)
__GPUD_TYPE(char, 2 + __byte)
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
__GPUD_ALIGNED_TYPES(long, 5)
__GPUD_ALIGNED_TYPES(longlong, 5)
__GPUD_ALIGNED_TYPES(ulong, 9)
__GPUD_ALIGNED_TYPES(ulonglong, 9)
__GPUD_ALIGNED_TYPES(double, 13)
#endif

/* Takes the qualifiers off. */
template <class _Type> struct __plain : __is<0> { typedef _Type __type; };
template <class _Type> struct __plain<_Type *__restrict__> : __plain<_Type *> {};
template <class _Type> struct __plain<volatile _Type> : __plain<_Type> {};
template <class _Type> struct __plain<const _Type> : __is<__constant> {
	typedef typename __plain<_Type>::__type __type;
};
template <class _Type> struct __plain<const volatile _Type> : __plain<const _Type> {};

/* The numbers of a type that has no qualifiers. _Follows is false inside a buffer, where what a
 * pointer refers to cannot be checked, and may be its own type.
 * This first case is for a type that no array can hold: void, a function or an incomplete one. */
template <bool _Follows, class _Type, __number _Flags, class = void>
struct __layout : __list<_Flags + __code<_Type>::__value, 0, 1, 0> {};

template <bool _Follows, class _Type>
using __numbers =
	typename __layout<_Follows, typename __plain<_Type>::__type,
	                  __plain<_Type>::__value>::__type;
template <__number _Code, class _Type, __number _Count = 0, class... _Inner>
using __node = __join<__list<_Code, sizeof(_Type), alignof(_Type), _Count>, _Inner...>;

/* A class with no code of its own is opaque, unless members.cuh finds what it holds. */
template <bool _Follows, class _Type, __number _Flags, class = void>
struct __aggregate : __node<_Flags, _Type> {};
template <bool _Follows, class _Type, __number _Flags, class = void>
struct __class : __aggregate<_Follows, _Type, _Flags> {};

template <bool _Follows, class _Type, __number _Flags,
          bool = !__code<_Type>::__value && __is_class(_Type)>
struct __complete : __node<_Flags + __code<_Type>::__value, _Type> {};
template <bool _Follows, class _Type, __number _Flags>
struct __complete<_Follows, _Type, _Flags, true> : __class<_Follows, _Type, _Flags> {};
template <bool _Follows, class _Type, __number _Flags, size_t _Count>
struct __complete<_Follows, _Type[_Count], _Flags, false>
    : __node<_Flags + __array, _Type[_Count], _Count, __numbers<_Follows, _Type>> {};

/* A pointer to numbers leads no further, so it is followed even there. */
template <class _Type, __number _Flags,
          bool = __code<typename __plain<_Type>::__type>::__value != 0>
struct __stored : __node<_Flags + __code<__number>::__value, _Type *> {};
template <class _Type, __number _Flags>
struct __stored<_Type, _Flags, true>
    : __node<_Flags + __pointer, _Type *, 0, __numbers<false, _Type>> {};
template <class _Type, __number _Flags>
struct __complete<false, _Type *, _Flags, false> : __stored<_Type, _Flags> {};

/* An argument can also be an array of pointers, so those are followed too. */
template <class _Type, class = typename __plain<_Type>::__type>
struct __pointee : __numbers<false, _Type> {};
template <class _Type, class _Target>
struct __pointee<_Type, _Target *>
    : __node<__plain<_Type>::__value + __pointer, _Target *, 0, __numbers<false, _Target>> {};
template <class _Type, __number _Flags>
struct __complete<true, _Type *, _Flags, false>
    : __node<_Flags + __pointer, _Type *, 0, typename __pointee<_Type>::__type> {};

template <bool _Follows, class _Type, __number _Flags>
struct __layout<_Follows, _Type, _Flags, decltype((void)sizeof(_Type[1]))>
    : __complete<_Follows, _Type, _Flags> {};
template <bool _Follows, class _Type, __number _Flags>
struct __layout<_Follows, _Type[], _Flags>
    : __join<__list<_Flags + __array, 0, alignof(_Type), 0>, __numbers<_Follows, _Type>> {};

template <class> struct __describe;
template <class... _Types>
struct __describe<void (*)(_Types...)> : __join<__list<>, __numbers<true, _Types>...> {};
#if __cplusplus >= 201703L
template <class... _Types>
struct __describe<void (*)(_Types...) noexcept> : __describe<void (*)(_Types...)> {};
#endif

} // namespace __gpud

template <class> __global__ void __gpud_probe() {}

#pragma nv_diagnostic pop
