#version 450
#extension GL_GOOGLE_include_directive : require

#include "detail/bindings.glsl"
#include <mathlib/twice.glsl>

void main()
{
	result = twice(BASE) + 5;
}
