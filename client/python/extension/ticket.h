/* _gpud.Ticket: one job, and the objects that it reads and writes. Dropping one cancels its job. */
#pragma once

#include "client/python/extension/connection.h"

struct ticket {
	PyObject_HEAD struct connection *connection;
	struct gpud_job *job;
	PyObject *held, *outputs, *kept; /* see struct encoder */
	PyObject *origin;                /* of a queued call, or NULL */
	bool needs_widening;             /* NumPy lacks the dtype of one of its new arrays */
	bool is_plain;                   /* `outputs` will be all that comes back */
	bool is_queued;
};

extern PyType_Spec ticket_spec;
extern PyObject *ticket_type;

enum sending {
	SEND_ONLY,
	SEND_AND_WAIT, /* after the thread's queued calls, whose failure it raises */
	SEND_OR_QUEUE, /* waits only if a buffer needs the session's help */
};

/* `settings` is a tuple of bytes, or NULL. After an exception, the job is over. */
struct ticket *ticket_send(PyObject *session, PyObject *job, PyObject *settings, enum sending how);

PyObject *tickets_start(PyObject *module, PyObject *args);
PyObject *tickets_start_together(PyObject *module, PyObject *args);
PyObject *tickets_run(PyObject *module, PyObject *args);
/* `settings` as libgpud takes them, for free(). NULL with an exception. */
const char **settings_list(PyObject *settings);
