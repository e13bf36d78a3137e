#pragma once

/* The functions themselves are built in. */
namespace std {
using ::abs; using ::acos; using ::acosh; using ::asin; using ::asinh; using ::atan; using ::atan2;
using ::atanh; using ::cbrt; using ::ceil; using ::copysign; using ::cos; using ::cosh; using ::erf;
using ::erfc; using ::exp; using ::exp2; using ::expm1; using ::fabs; using ::floor; using ::fma;
using ::fmax; using ::fmin; using ::fmod; using ::frexp; using ::hypot; using ::isfinite;
using ::isinf; using ::isnan; using ::ldexp; using ::lgamma; using ::log; using ::log10;
using ::log1p; using ::log2; using ::lround; using ::modf; using ::nearbyint; using ::pow;
using ::remainder; using ::rint; using ::round; using ::signbit; using ::sin; using ::sinh;
using ::sqrt; using ::tan; using ::tanh; using ::tgamma; using ::trunc;
}
