/* A fatbin holds cubins and PTX for several architectures. The driver would choose among them, but
 * it trusts their headers, and gpud needs the chosen one's signatures. */
#pragma once

#include "daemon/compiler/cuda/build.h"

/* Sets the build's cubin to the best one for the target. If none suits, sets its PTX. */
bool fatbin_choose(struct compilation *compilation, struct cuda_build *build);
