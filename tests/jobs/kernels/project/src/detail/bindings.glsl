#include "../config.glsl"

layout(binding = 0) buffer Out { int result; };
