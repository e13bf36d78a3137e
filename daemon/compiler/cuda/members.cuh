/* Follows probe.cuh, and lets it see inside classes: those of the libraries by their methods, and
 * aggregates by structured bindings. Any other class stays opaque. */
#pragma nv_diagnostic push
#pragma nv_diag_suppress 177, 20044 /* some things here are only declared */

namespace __gpud {

template <bool, class = void> struct __if {};
template <class _Type> struct __if<true, _Type> { typedef _Type __type; };
template <class _Type> __device__ _Type &__object();

/* The libraries' complex, atomic and array classes hide their values, but a method tells how many
 * they hold. A class that only refers to its values has another size, or no default constructor. */
template <class _Type, class = decltype(__object<_Type>().imag())>
__device__ __is<2> __values(_Type &);
template <class _Type, class = decltype(_Type().load())> __device__ __is<1> __values(_Type &);
template <class _Type, class = decltype(&_Type::fill), __number _Count = _Type{}.size()>
__device__ __is<_Count> __values(_Type &);
template <class _Type>
using __held = typename _Type::value_type[decltype(__gpud::__values(__object<_Type>()))::__value];

template <bool _Follows, class _Type, __number _Flags>
struct __class<_Follows, _Type, _Flags,
               typename __if<sizeof(_Type) == sizeof(__held<_Type>)>::__type>
    : __node<_Flags + __struct, _Type, 1, __list<0>, __numbers<_Follows, __held<_Type>>> {};

/* CUTLASS's float_e4m3_t and float_e5m2_t count as CUDA's own, the first two minifloats. */
template <bool _Follows, class _Type, __number _Flags>
struct __class<_Follows, _Type, _Flags,
               typename __if<sizeof(_Type) == 1 && sizeof(&_Type::bitcast) &&
                             _Type::FP8_NUM_EXPONENT_BITS / 2 == 2>::__type>
    : __node<_Flags + (_Type::FP8_NUM_EXPONENT_BITS - 3) * __minifloat, _Type> {};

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

/* A constant expression cannot subtract the addresses of members, but it can compare them with
 * those of bytes. A bit field arrives here as a copy, and so is not found. */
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

template <bool _Follows, class _Type, class _Members, __number _Index = 0>
struct __each : __list<> {};
template <bool _Follows, class _Type, class _First, class... _Rest, __number _Index>
struct __each<_Follows, _Type, __members<_First, _Rest...>, _Index>
    : __join<__list<__GPUD_FIND(_Type).__offsets[_Index]>, __numbers<_Follows, _First>,
             typename __each<_Follows, _Type, __members<_Rest...>, _Index + 1>::__type> {};

template <bool _Follows, class _Type, __number _Flags>
struct __aggregate<_Follows, _Type, _Flags,
                   typename __if<__GPUD_FIND(__bindable<_Type>).__is_found>::__type>
    : __node<_Flags + __struct, _Type, decltype(__GPUD_FIND(_Type))::__count,
             typename __each<_Follows, _Type, decltype(__GPUD_FIND(_Type))>::__type> {};
#endif

} // namespace __gpud

#pragma nv_diagnostic pop
