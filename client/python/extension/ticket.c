#include "client/python/extension/ticket.h"

#include <structmember.h>

#include "client/python/extension/arrays.h"
#include "client/python/extension/hooks.h"

PyObject *ticket_type;

/* Any thread that waits may get here, without the GIL. */
static void *allocate_output(void *context, const char *buffer, const struct gpud_array *layout)
{
	PyGILState_STATE state = PyGILState_Ensure();
	struct ticket *ticket = context;
	void *data = NULL;
	PyObject *array = array_create(layout, &data);

	ticket->needs_widening |= layout->dtype == GPUD_BFLOAT16 ||
	                          layout->dtype == GPUD_FLOAT8_E4M3FN ||
	                          layout->dtype == GPUD_FLOAT8_E5M2;
	if (!array || PyDict_SetItemString(ticket->outputs, buffer, array)) {
		PyErr_Clear();
		data = NULL;
	}
	Py_XDECREF(array);
	PyGILState_Release(state);
	return data;
}

static int try_to_send(void *job, int timeout_ms)
{
	return gpud_job_send(job, timeout_ms);
}

static int try_to_finish(void *job, int timeout_ms)
{
	return gpud_job_wait(job, timeout_ms);
}

/* Waits, so that nothing writes to the job's outputs afterwards. A second Ctrl-C ends that. */
static void abandon(struct ticket *ticket)
{
	PyObject *type;
	PyObject *value;
	PyObject *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	gpud_job_cancel(ticket->job);
	gpud_job_acknowledge(ticket->job);
	wait_for(try_to_finish, ticket->job, -1);
	PyErr_Restore(type, value, traceback);
}

static struct ticket *create(PyObject *session)
{
	OWNED PyObject *connection = PyObject_GetAttr(session, WORD(connection));

	if (!connection || !connection_check((struct connection *)connection))
		return NULL;

	OWNED PyObject *self = PyType_GenericAlloc((PyTypeObject *)ticket_type, 0);
	struct ticket *ticket = (struct ticket *)self;
	if (!self)
		return NULL;
	ticket->connection = (struct connection *)give_away(&connection);
	return (ticket->held = PyList_New(0)) && (ticket->outputs = PyDict_New()) &&
	                       (ticket->kept = PyDict_New())
	               ? (struct ticket *)give_away(&self)
	               : NULL;
}

const char **settings_list(PyObject *settings)
{
	const char **list = allocate(PyTuple_Size(settings) * sizeof(*list));

	for (Py_ssize_t i = 0; i < PyTuple_Size(settings); i++) {
		if (!(list[i] = PyBytes_AsString(PyTuple_GetItem(settings, i)))) {
			free(list);
			return NULL;
		}
	}
	return list;
}

static bool set_params(struct gpud_job *job, PyObject *settings)
{
	const char **list = settings_list(settings);

	if (list)
		gpud_job_set_params(job, list, PyTuple_Size(settings));
	free(list);
	return list;
}

static bool has_items(PyObject *session, PyObject *attribute)
{
	OWNED PyObject *list = PyObject_GetAttr(session, attribute);

	return !list || PyList_Size(list);
}

static bool finish_queued(PyObject *session)
{
	if (!has_items(session, WORD(queued)) && !has_items(session, WORD(failed)))
		return true;

	OWNED PyObject *none =
	        PyErr_Occurred() ? NULL : PyObject_CallMethod(session, "finish_queued", NULL);
	return none;
}

static bool make_job(struct ticket *ticket, PyObject *session, PyObject *job, enum sending how)
{
	struct encoder encoder = {.session = session,
	                          .held = ticket->held,
	                          .outputs = ticket->outputs,
	                          .kept = ticket->kept};

	if (encode_job(&encoder, job))
		ticket->job =
		        gpud_job_create(encoder.text.data, (struct gpud_arg *)encoder.args.data,
		                        encoder.args.size / sizeof(struct gpud_arg));
	ticket->is_queued = how == SEND_OR_QUEUE && !encoder.is_slow;
	ticket->is_plain = !encoder.reply_has_more;
	encoder_free(&encoder);
	return ticket->job;
}

static void start(struct ticket *ticket)
{
	gpud_job_start(ticket->connection->gpud, ticket->job,
	               &(struct gpud_job_options){GPUD_JOB_COPY_SMALL_FILES |
	                                                  (ticket->is_queued ? GPUD_JOB_CHECK : 0),
	                                          allocate_output, ticket});
}

struct ticket *ticket_send(PyObject *session, PyObject *job, PyObject *settings, enum sending how)
{
	OWNED PyObject *self = (PyObject *)create(session);
	struct ticket *ticket = (struct ticket *)self;

	if (!self || !make_job(ticket, session, job, how) ||
	    (settings && PyTuple_Size(settings) && !set_params(ticket->job, settings)))
		return NULL;

	bool waits = how != SEND_ONLY && !ticket->is_queued;
	if (waits && !finish_queued(session))
		return NULL;
	start(ticket);
	if (wait_for(waits ? try_to_finish : try_to_send, ticket->job, -1) == WAIT_DONE)
		return (struct ticket *)give_away(&self);
	abandon(ticket);
	return NULL;
}

static PyObject *send_as(PyObject *args, enum sending how)
{
	PyObject *session;
	PyObject *job;
	PyObject *settings = NULL;

	return PyArg_ParseTuple(args, "OO!|O!", &session, &PyDict_Type, &job, &PyTuple_Type,
	                        &settings)
	               ? (PyObject *)ticket_send(session, job, settings, how)
	               : NULL;
}

PyObject *tickets_start(UNUSED PyObject *module, PyObject *args)
{
	return send_as(args, SEND_ONLY);
}

/* No Python code runs between the starts, so no other thread's job gets in among them. */
PyObject *tickets_start_together(UNUSED PyObject *module, PyObject *args)
{
	PyObject *session;
	PyObject *jobs;
	OWNED PyObject *tickets = PyArg_ParseTuple(args, "OO!", &session, &PyTuple_Type, &jobs)
	                                  ? PyList_New(0)
	                                  : NULL;

	for (Py_ssize_t i = 0; tickets && i < PyTuple_Size(jobs); i++) {
		OWNED PyObject *ticket = (PyObject *)create(session);

		if (!ticket ||
		    !make_job((struct ticket *)ticket, session, PyTuple_GetItem(jobs, i),
		              SEND_ONLY) ||
		    PyList_Append(tickets, ticket))
			return NULL;
	}
	for (Py_ssize_t i = 0; tickets && i < PyList_Size(tickets); i++)
		start((struct ticket *)PyList_GetItem(tickets, i));
	return give_away(&tickets);
}

PyObject *tickets_run(UNUSED PyObject *module, PyObject *args)
{
	return send_as(args, SEND_AND_WAIT);
}

/* Another thread may be writing the outputs of an unfinished job, and need the GIL for that. */
static void ticket_dealloc(PyObject *self)
{
	struct ticket *ticket = (struct ticket *)self;

	if (ticket->job && !connection_is_inherited(ticket->connection)) {
		PyThreadState *thread = gpud_job_reply(ticket->job) ? NULL : PyEval_SaveThread();

		gpud_job_free(ticket->job);
		if (thread)
			PyEval_RestoreThread(thread);
	}
	Py_XDECREF(ticket->held);
	Py_XDECREF(ticket->outputs);
	Py_XDECREF(ticket->kept);
	Py_XDECREF(ticket->origin);
	Py_XDECREF((PyObject *)ticket->connection);
	free_instance(self);
}

/* NULL with an exception in a forked child. */
static struct gpud_job *job_of(PyObject *self)
{
	const struct ticket *ticket = (struct ticket *)self;

	return connection_check(ticket->connection) ? ticket->job : NULL;
}

static PyObject *ticket_wait(PyObject *self, PyObject *args)
{
	PyObject *given = Py_None;

	if (!PyArg_ParseTuple(args, "|O", &given) || !job_of(self))
		return NULL;

	double timeout = given == Py_None ? -1 : fmax(PyFloat_AsDouble(given), 0);
	if (PyErr_Occurred())
		return NULL;

	enum waited waited = gpud_job_reply(job_of(self))
	                             ? WAIT_DONE
	                             : wait_for(try_to_finish, job_of(self), timeout);
	return waited == WAIT_RAISED ? NULL : PyBool_FromLong(waited == WAIT_DONE);
}

static PyObject *apply(PyObject *self, void (*function)(struct gpud_job *job))
{
	if (!job_of(self))
		return NULL;
	function(job_of(self));
	return Py_NewRef(Py_None);
}

static PyObject *ticket_cancel(PyObject *self, UNUSED PyObject *unused)
{
	return apply(self, gpud_job_cancel);
}

static PyObject *ticket_acknowledge(PyObject *self, UNUSED PyObject *unused)
{
	return apply(self, gpud_job_acknowledge);
}

static struct gpud_reply *reply_of(PyObject *self)
{
	return gpud_job_reply(((struct ticket *)self)->job);
}

static PyObject *get_reply(PyObject *self, UNUSED void *unused)
{
	return reply_of(self) ? text_of(reply_of(self)) : PyUnicode_FromString("");
}

static PyObject *get_is_done(PyObject *self, UNUSED void *unused)
{
	return PyBool_FromLong(reply_of(self) != NULL);
}

static PyObject *get_has_failed(PyObject *self, UNUSED void *unused)
{
	return PyBool_FromLong(reply_of(self) && gpud_reply_error(reply_of(self)));
}

static PyObject *get_has_text(PyObject *self, UNUSED void *unused)
{
	return PyBool_FromLong(reply_of(self) && gpud_reply_has_text(reply_of(self)));
}

static PyObject *get_was_refused(PyObject *self, UNUSED void *unused)
{
	return PyBool_FromLong(reply_of(self) && !gpud_job_request(((struct ticket *)self)->job));
}

static PyMethodDef methods[] = {
        {"wait", ticket_wait, METH_VARARGS, NULL},
        {"cancel", ticket_cancel, METH_NOARGS, NULL},
        {"acknowledge", ticket_acknowledge, METH_NOARGS, NULL},
        {0},
};

static PyGetSetDef properties[] = {
        {"reply", .get = get_reply},
        {"is_done", .get = get_is_done},
        {"has_failed", .get = get_has_failed},
        {"has_text", .get = get_has_text},
        {"was_refused", .get = get_was_refused},
        {0},
};

static PyMemberDef members[] = {
        {"connection", T_OBJECT, offsetof(struct ticket, connection), READONLY, NULL},
        {"outputs", T_OBJECT, offsetof(struct ticket, outputs), READONLY, NULL},
        {"kept", T_OBJECT, offsetof(struct ticket, kept), READONLY, NULL},
        {"is_plain", T_BOOL, offsetof(struct ticket, is_plain), READONLY, NULL},
        {"origin", T_OBJECT, offsetof(struct ticket, origin), READONLY, NULL},
        {0},
};

PyType_Spec ticket_spec = {
        "gpud._gpud.Ticket",
        sizeof(struct ticket),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = (PyType_Slot[]){{Py_tp_dealloc, ticket_dealloc},
                                 {Py_tp_methods, methods},
                                 {Py_tp_getset, properties},
                                 {Py_tp_members, members},
                                 {0}},
};
