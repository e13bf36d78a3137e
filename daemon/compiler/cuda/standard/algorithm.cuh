#pragma once

/* Anything further from this header sends the file to nvcc. */
namespace std {
template <class _Type> constexpr const _Type &min(const _Type &__a, const _Type &__b) { return __b < __a ? __b : __a; }
template <class _Type> constexpr const _Type &max(const _Type &__a, const _Type &__b) { return __a < __b ? __b : __a; }
template <class _Type> constexpr const _Type &clamp(const _Type &__x, const _Type &__low, const _Type &__high)
{
	return __x < __low ? __low : __high < __x ? __high : __x;
}
}
