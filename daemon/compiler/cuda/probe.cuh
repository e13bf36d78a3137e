/* Included before every kernel, to have the compiler spell out the types of parameters.
 * __gpud_probe<__gpud::__describe<MODE, decltype(&kernel)>::__type> is an empty kernel whose mangled
 * name holds a list of numbers, which probe.c reads. Each type takes four: a code, its size, its
 * alignment and a count. After them comes a pointer's pointee, an array's element, or the offset and
 * the type of each member of a struct.
 * Every name is a reserved one, so that none meets a user's macro. */
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444, 20199 /* some vector types are deprecated */
#pragma nv_diag_suppress 177, 20044        /* some things here are only declared */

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

/* The bits of a mode. */
enum : __number { __finds_members = 1, __follows_pointers = 2 };

template <__number _Value> struct __is {
	enum : __number { __value = _Value }; /* a constexpr would become a device variable */
};
template <bool, class = void> struct __if {};
template <class _Type> struct __if<true, _Type> { typedef _Type __type; };
template <class _Type> __device__ _Type &__object();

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
__GPUD_TYPE(double4_16a, 13 + 4 * __lane)
__GPUD_TYPE(double4_32a, 13 + 4 * __lane)
#endif

/* Takes the qualifiers off. */
template <class _Type> struct __plain : __is<0> { typedef _Type __type; };
template <class _Type> struct __plain<_Type *__restrict__> : __plain<_Type *> {};
template <class _Type> struct __plain<volatile _Type> : __plain<_Type> {};
template <class _Type> struct __plain<const _Type> : __is<__constant> {
	typedef typename __plain<_Type>::__type __type;
};
template <class _Type> struct __plain<const volatile _Type> : __plain<const _Type> {};

/* The numbers of a type that has no qualifiers. This first case is for an incomplete one.
 * Those are told by an array, because nvcc has a size for void and for functions. */
template <__number _Mode, class _Type, __number _Flags, class = void>
struct __layout : __list<_Flags + __code<_Type>::__value, 0, 1, 0> {};

template <__number _Mode, class _Type>
using __numbers =
	typename __layout<_Mode, typename __plain<_Type>::__type, __plain<_Type>::__value>::__type;
template <__number _Code, class _Type, __number _Count = 0, class... _Inner>
using __node = __join<__list<_Code, sizeof(_Type), alignof(_Type), _Count>, _Inner...>;

/* A class with no code of its own is opaque, unless a case below finds what it holds. */
template <__number _Mode, class _Type, __number _Flags, class = void>
struct __aggregate : __node<_Flags, _Type> {};
template <__number _Mode, class _Type, __number _Flags, class = void>
struct __class : __aggregate<_Mode, _Type, _Flags> {};

template <__number _Mode, class _Type, __number _Flags,
          bool = (_Mode & __finds_members) && !__code<_Type>::__value && __is_class(_Type)>
struct __complete : __node<_Flags + __code<_Type>::__value, _Type> {};
template <__number _Mode, class _Type, __number _Flags>
struct __complete<_Mode, _Type, _Flags, true> : __class<_Mode, _Type, _Flags> {};
template <__number _Mode, class _Type, __number _Flags, size_t _Count>
struct __complete<_Mode, _Type[_Count], _Flags, false>
    : __node<_Flags + __array, _Type[_Count], _Count, __numbers<_Mode, _Type>> {};
/* What a pointer inside a buffer refers to cannot be checked, and may be its own type. */
template <__number _Mode, class _Type, __number _Flags>
struct __complete<_Mode, _Type *, _Flags, false>
    : __node<_Flags + __code<__number>::__value, _Type *> {};
template <class _Type, __number _Flags>
struct __complete<__follows_pointers, _Type *, _Flags, false>
    : __node<_Flags + __pointer, _Type *, 0, __numbers<0, _Type>> {};
template <class _Type, __number _Flags>
struct __complete<__follows_pointers + __finds_members, _Type *, _Flags, false>
    : __node<_Flags + __pointer, _Type *, 0, __numbers<__finds_members, _Type>> {};

template <__number _Mode, class _Type, __number _Flags>
struct __layout<_Mode, _Type, _Flags, decltype((void)sizeof(_Type[1]))>
    : __complete<_Mode, _Type, _Flags> {};
template <__number _Mode, class _Type, __number _Flags>
struct __layout<_Mode, _Type[], _Flags>
    : __join<__list<_Flags + __array, 0, alignof(_Type), 0>, __numbers<_Mode, _Type>> {};

/* The libraries' complex, atomic and array classes hide their values, but a method tells how many
 * they hold. A class that only refers to its values has another size, or no default constructor. */
template <class _Type, class = decltype(__object<_Type>().imag())>
__device__ __is<2> __values(_Type &);
template <class _Type, class = decltype(_Type().load())> __device__ __is<1> __values(_Type &);
template <class _Type, class = decltype(&_Type::fill), __number _Count = _Type{}.size()>
__device__ __is<_Count> __values(_Type &);
template <class _Type>
using __held = typename _Type::value_type[decltype(__gpud::__values(__object<_Type>()))::__value];

template <__number _Mode, class _Type, __number _Flags>
struct __class<_Mode, _Type, _Flags, typename __if<sizeof(_Type) == sizeof(__held<_Type>)>::__type>
    : __node<_Flags + __struct, _Type, 1, __list<0>, __numbers<_Mode, __held<_Type>>> {};

#if __cplusplus >= 201703L
template <class _Type> union __overlay {
	char __bytes[sizeof(_Type)];
	_Type __whole;
};
/* Only its address is used. In any other memory than shared, it would take up room all the same. */
template <class _Type> extern __shared__ __overlay<_Type> __sample;

template <class... _Members> struct __members {
	enum : __number { __count = sizeof...(_Members) };
	__number __offsets[__count];
	bool __is_found;
};

/* A constant expression cannot subtract the addresses of members, but it can compare them with those
 * of bytes. A bit field arrives here as a copy, and so is not found. */
template <class _Type, class... _Members>
__device__ constexpr auto __locate(const __overlay<_Type> &__x, const _Members &...__member)
{
	const volatile void *__addresses[] = {
		(const volatile void *)__builtin_addressof(__member)...};
	__number __sizes[] = {sizeof(_Members)...};
	__members<_Members...> __found = {};
	__number __at = 0;

	for (__number __i = 0; __i < sizeof...(_Members); __at += __sizes[__i++]) {
		__number __last = __at + alignof(_Type) - 1;

		while (__addresses[__i] != __x.__bytes + __at)
			if (__at++ == __last || __at >= sizeof(_Type))
				return __found;
		__found.__offsets[__i] = __at;
	}
	__found.__is_found = true;
	return __found;
}

/* probe.c appends a __bind() for each number of members, which passes them to __locate(). The
 * compiler chooses the highest rank for which so many pairs of braces initialise the type. */
template <__number _Count> struct __rank : __rank<_Count - 1> {};
template <> struct __rank<0> {};

/* The braces count a base class too, but a structured binding does not. */
template <class _Type> struct __base_of {
	template <class _Base, class = typename __if<__is_base_of(_Base, _Type)>::__type>
	__device__ operator _Base() const;
};
template <class _Type, class = void> struct __is_flat : __is<true> {};
template <class _Type>
struct __is_flat<_Type, decltype((void)_Type{__base_of<_Type>()})> : __is<false> {};

template <class _Type, class = typename __if<__is_aggregate(_Type)>::__type>
using __bindable = typename __if<__is_flat<_Type>::__value, _Type>::__type;

#define __GPUD_FIND(_Type) __bind(__sample<_Type>, __rank<__GPUD_TOP_RANK>())

template <__number _Mode, class _Type, class _Members, __number _Index = 0>
struct __each : __list<> {};
template <__number _Mode, class _Type, class _First, class... _Rest, __number _Index>
struct __each<_Mode, _Type, __members<_First, _Rest...>, _Index>
    : __join<__list<__GPUD_FIND(_Type).__offsets[_Index]>, __numbers<_Mode, _First>,
             typename __each<_Mode, _Type, __members<_Rest...>, _Index + 1>::__type> {};

template <__number _Mode, class _Type, __number _Flags>
struct __aggregate<_Mode, _Type, _Flags,
                   typename __if<__GPUD_FIND(__bindable<_Type>).__is_found>::__type>
    : __node<_Flags + __struct, _Type, decltype(__GPUD_FIND(_Type))::__count,
             typename __each<_Mode, _Type, decltype(__GPUD_FIND(_Type))>::__type> {};
#endif

template <__number _Mode, class> struct __describe;
template <__number _Mode, class... _Types>
struct __describe<_Mode, void (*)(_Types...)>
    : __join<__list<>, __numbers<_Mode + __follows_pointers, _Types>...> {};
#if __cplusplus >= 201703L
template <__number _Mode, class... _Types>
struct __describe<_Mode, void (*)(_Types...) noexcept> : __describe<_Mode, void (*)(_Types...)> {};
#endif

} // namespace __gpud

template <class> __global__ void __gpud_probe() {}

#pragma nv_diagnostic pop
