#include "client/python/extension/connection.h"

#include <pthread.h>

#include "client/python/extension/hooks.h"

/* A signal that comes while libgpud is not asleep interrupts nothing, and waits this long. */
enum { SLICE_MS = 50 };

PyObject *connection_type;
static unsigned n_forks;

static void count_fork(void)
{
	n_forks++;
}

void connections_watch_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

bool connection_is_inherited(const struct connection *connection)
{
	return connection->n_forks != n_forks;
}

bool connection_check(const struct connection *connection)
{
	if (!connection_is_inherited(connection))
		return true;
	PyErr_SetString(hooks.NoDaemonError,
	                "this belongs to the process that this one forked from");
	return false;
}

enum waited wait_for(int (*attempt)(void *context, int timeout_ms), void *context, double timeout)
{
	uint64_t started_at = timeout > 0 ? monotonic_ns() : 0;

	for (double left_ms = timeout * 1000;;) {
		PyThreadState *thread = PyEval_SaveThread();
		int is_done = attempt(context,
		                      timeout < 0 ? SLICE_MS : (int)ceil(MIN(left_ms, SLICE_MS)));

		PyEval_RestoreThread(thread);
		if (is_done)
			return WAIT_DONE;
		if (PyErr_CheckSignals())
			return WAIT_RAISED;
		left_ms = timeout * 1000 - (double)(monotonic_ns() - started_at) / NS_PER_MS;
		if (timeout >= 0 && left_ms <= 0)
			return WAIT_TIMED_OUT;
	}
}

static struct gpud *open_connection(const char *path, PyObject *flags)
{
	const char **list = allocate((flags ? PyTuple_Size(flags) + 1 : 1) * sizeof(*list));
	struct gpud *gpud = NULL;

	for (Py_ssize_t i = 0; flags && i < PyTuple_Size(flags); i++)
		list[i] = PyBytes_AsString(PyTuple_GetItem(flags, i));
	if (!PyErr_Occurred()) {
		PyThreadState *thread = PyEval_SaveThread();

		gpud = flags ? gpud_start_with(path, list) : gpud_connect(*path ? path : NULL);
		PyEval_RestoreThread(thread);
	}
	free(list);
	return gpud;
}

static PyObject *connection_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords)
{
	PyObject *flags = NULL;
	const char *path;

	if (!PyArg_ParseTuple(args, "y|O!", &path, &PyTuple_Type, &flags))
		return NULL;

	OWNED PyObject *self = PyType_GenericAlloc(type, 0);
	struct connection *connection = (struct connection *)self;
	if (!self)
		return NULL;
	connection->n_forks = n_forks;
	connection->gpud = open_connection(path, flags);
	return connection->gpud ? give_away(&self) : NULL;
}

static struct gpud *gpud_of(PyObject *self)
{
	return ((struct connection *)self)->gpud;
}

static PyObject *call_without_gil(PyObject *self, void (*function)(struct gpud *gpud))
{
	PyThreadState *thread = PyEval_SaveThread();

	function(gpud_of(self));
	PyEval_RestoreThread(thread);
	return Py_None;
}

static void connection_dealloc(PyObject *self)
{
	call_without_gil(self, gpud_close);
	free_instance(self);
}

static PyObject *hang_up(PyObject *self, UNUSED PyObject *unused)
{
	return Py_NewRef(call_without_gil(self, gpud_hang_up));
}

static PyObject *trim(PyObject *self, UNUSED PyObject *unused)
{
	return connection_check((struct connection *)self)
	               ? Py_NewRef(call_without_gil(self, gpud_trim))
	               : NULL;
}

struct pending {
	struct gpud *gpud;
	uint64_t id;
	struct gpud_reply *reply;
};

static int take_reply(void *context, int timeout_ms)
{
	struct pending *pending = context;

	pending->reply = gpud_wait_for(pending->gpud, pending->id, timeout_ms);
	return pending->reply != NULL;
}

static PyObject *await_reply(struct pending pending)
{
	if (wait_for(take_reply, &pending, -1) != WAIT_DONE) {
		gpud_discard(pending.gpud, pending.id);
		return NULL;
	}

	PyObject *text = text_of(pending.reply);
	gpud_reply_free(pending.reply);
	return text;
}

static PyObject *call(PyObject *self, PyObject *args)
{
	const char *method;
	const char *params = NULL;

	if (!PyArg_ParseTuple(args, "s|y", &method, &params) ||
	    !connection_check((struct connection *)self))
		return NULL;
	return await_reply(
	        (struct pending){gpud_of(self), gpud_send(gpud_of(self), method, params), NULL});
}

static PyObject *attach(PyObject *self, PyObject *args)
{
	const char *region;
	int fd;

	if (!PyArg_ParseTuple(args, "si", &region, &fd) ||
	    !connection_check((struct connection *)self))
		return NULL;
	return await_reply(
	        (struct pending){gpud_of(self), gpud_attach(gpud_of(self), region, fd), NULL});
}

static PyObject *notify(PyObject *self, PyObject *args)
{
	const char *method;
	const char *params;

	if (!PyArg_ParseTuple(args, "sy", &method, &params))
		return NULL;
	if (!connection_is_inherited((struct connection *)self))
		gpud_discard(gpud_of(self), gpud_send(gpud_of(self), method, params));
	return Py_NewRef(Py_None);
}

static PyObject *get_failure(PyObject *self, UNUSED void *unused)
{
	const char *message = gpud_failure(gpud_of(self));

	return message ? PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace")
	               : Py_NewRef(Py_None);
}

static PyObject *get_is_inherited(PyObject *self, UNUSED void *unused)
{
	return PyBool_FromLong(connection_is_inherited((struct connection *)self));
}

static PyMethodDef methods[] = {
        {"call", call, METH_VARARGS, NULL},      {"attach", attach, METH_VARARGS, NULL},
        {"notify", notify, METH_VARARGS, NULL},  {"trim", trim, METH_NOARGS, NULL},
        {"hang_up", hang_up, METH_NOARGS, NULL}, {0},
};

static PyGetSetDef properties[] = {
        {"failure", .get = get_failure},
        {"is_inherited", .get = get_is_inherited},
        {0},
};

PyType_Spec connection_spec = {
        "gpud._gpud.Connection",
        sizeof(struct connection),
        .flags = Py_TPFLAGS_DEFAULT,
        .slots = (PyType_Slot[]){{Py_tp_new, connection_new},
                                 {Py_tp_dealloc, connection_dealloc},
                                 {Py_tp_methods, methods},
                                 {Py_tp_getset, properties},
                                 {0}},
};
