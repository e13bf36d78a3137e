/* Gives `__has_include` the answers that it has under nvcc. NVRTC by itself looks neither beside
 * the header that asks, nor among the system's headers. */
#pragma once

#include "daemon/compiler/compilation.h"

void has_include_settle(struct compilation *compilation);
/* After a failure: if a client's refusal of a question caused it, says so. Returns false. */
bool has_include_explain(struct compilation *compilation);
