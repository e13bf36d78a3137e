/* How many blocks of a kernel a multiprocessor holds. The toolkit's calculator needs no GPU. */
#pragma once

#include "daemon/ipc/program.h"

/* Needs the signature's registers, shared memory and launch bounds. Leaves the occupancy empty for
 * an architecture that gpud or the calculator does not know. */
void occupancy_calculate(uint32_t target, struct signature *signature);
