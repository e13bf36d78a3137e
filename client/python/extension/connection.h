/* _gpud.Connection, and waiting without the GIL. */
#pragma once

#include "client/python/extension/extension.h"

struct connection {
	PyObject_HEAD struct gpud *gpud;
	unsigned n_forks; /* that lay behind the process that opened it */
};

extern PyType_Spec connection_spec;
extern PyObject *connection_type;

/* Call it once. */
void connections_watch_forks(void);
/* A forked child may not touch what its parent has opened. The second raises if it tries. */
bool connection_is_inherited(const struct connection *connection);
bool connection_check(const struct connection *connection);

enum waited { WAIT_RAISED = -1, WAIT_TIMED_OUT, WAIT_DONE };

/* Calls `attempt` without the GIL until it succeeds, and runs signal handlers in between. A
 * negative timeout never runs out. */
enum waited wait_for(int (*attempt)(void *context, int timeout_ms), void *context, double timeout);
