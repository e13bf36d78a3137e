/* Gets a kernel's parameter types from the compile itself; probe.cuh says how. */
#pragma once

#include "daemon/ipc/program.h"

#define PROBE_PREFIX "__gpud_probe"

extern const char *const probe_header;

/* The probe for a kernel, given an expression for the kernel's address. */
char *probe_expression(struct arena *arena, const char *address);

/* Fills in the parameters from the probe's mangled name. Returns them, to be given names. */
struct parameter *probe_decode(const char *mangled, struct arena *arena,
                               struct signature *signature);
