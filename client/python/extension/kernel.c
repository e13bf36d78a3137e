#include "client/python/extension/kernel.h"

#include "client/python/extension/hooks.h"
#include "client/python/extension/ticket.h"

enum { N_READY_NAMES = 32 };

struct kernel {
	PyObject_HEAD PyObject *client;
	PyObject *name;
	PyObject *model;    /* a job with the kernel and the job's own keys */
	PyObject *job_keys; /* those of a call's keywords that are not the step's */
	int needs_types;    /* its code declares none */
};

/* Making the job. */

static PyObject *name_of_argument(Py_ssize_t index)
{
	static PyObject *ready[N_READY_NAMES];

	if (index >= N_READY_NAMES)
		return PyUnicode_FromFormat("arg%zd", index);
	if (!ready[index])
		ready[index] = PyUnicode_FromFormat("arg%zd", index);
	return Py_XNewRef(ready[index]);
}

static PyObject *convert(PyObject *buffers, PyObject *value, PyObject *name, bool needs_type);

/* With no `name`, these are the call's own arguments. */
static PyObject *convert_all(PyObject *buffers, PyObject *values, PyObject *name, bool needs_type)
{
	OWNED PyObject *items = PySequence_Tuple(values);
	OWNED PyObject *list = items ? PyList_New(PyTuple_Size(items)) : NULL;

	for (Py_ssize_t i = 0; list && i < PyTuple_Size(items); i++) {
		OWNED PyObject *own =
		        name ? PyUnicode_FromFormat("%U_%zd", name, i) : name_of_argument(i);
		PyObject *item =
		        own ? convert(buffers, PyTuple_GetItem(items, i), own, needs_type) : NULL;

		if (!item)
			return NULL;
		PyList_SetItem(list, i, item);
	}
	return give_away(&list);
}

static PyObject *convert_member(PyObject *buffers, PyObject *object, PyObject *name)
{
	PyObject *const keys[] = {WORD(buffer), WORD(struct), WORD(tensor_map), WORD(texture),
	                          WORD(surface)};
	PyObject *key = NULL;
	PyObject *value = NULL;

	for (size_t i = 0; !value && i < ARRAY_LENGTH(keys); i++)
		value = PyDict_GetItem(object, key = keys[i]);
	if (!value)
		return Py_NewRef(object);

	OWNED PyObject *member = convert(buffers, value, name, key == WORD(struct));
	OWNED PyObject *copy = member ? PyDict_Copy(object) : NULL;
	return copy && !PyDict_SetItem(copy, key, member) ? give_away(&copy) : NULL;
}

/* One Buffer that is passed twice is one buffer. */
static PyObject *add_buffer(PyObject *buffers, PyObject *value, PyObject *name)
{
	PyObject *known;
	PyObject *buffer;

	for (Py_ssize_t at = 0; PyDict_Check(value) && PyDict_Next(buffers, &at, &known, &buffer);)
		if (buffer == value)
			return Py_NewRef(known);
	return PyDict_SetItem(buffers, name, value) ? NULL : Py_NewRef(name);
}

PyObject *kernel_add_buffer(PyObject *buffers, PyObject *value, Py_ssize_t position)
{
	OWNED PyObject *name = name_of_argument(position);

	return name ? add_buffer(buffers, value, name) : NULL;
}

/* Moves the buffers within a value to `buffers`, and leaves their names. */
static PyObject *convert(PyObject *buffers, PyObject *value, PyObject *name, bool needs_type)
{
	if (PyLong_Check(value) || PyFloat_CheckExact(value) || value == Py_None)
		return Py_NewRef(value);
	if (is_instance(value, hooks.ndarray) || is_instance(value, hooks.Buffer) ||
	    is_instance(value, hooks.Kept))
		return add_buffer(buffers, value, name);
	if (is_instance(value, hooks.generic))
		return needs_type ? PyObject_CallFunctionObjArgs(hooks.typed, value, NULL)
		                  : Py_NewRef(value);
	if (!PyList_Check(value) && !PyTuple_Check(value) && !PyDict_Check(value)) {
		OWNED PyObject *is_array =
		        PyObject_CallFunctionObjArgs(hooks.is_array, value, NULL);

		return is_array == Py_True ? add_buffer(buffers, value, name)
		                           : Py_XNewRef(is_array ? value : NULL);
	}
	if (Py_EnterRecursiveCall(" in a kernel's argument"))
		return NULL;

	PyObject *converted = PyDict_Check(value) ? convert_member(buffers, value, name)
	                                          : convert_all(buffers, value, name, needs_type);
	Py_LeaveRecursiveCall();
	return converted;
}

static PyObject *make_job(const struct kernel *kernel, PyObject *args, PyObject *keywords)
{
	OWNED PyObject *job = PyDict_Copy(kernel->model);
	OWNED PyObject *buffers = PyDict_New();
	OWNED PyObject *step = PyDict_New();
	OWNED PyObject *steps = PyList_New(0);
	OWNED PyObject *list =
	        buffers ? convert_all(buffers, args, NULL, kernel->needs_types) : NULL;
	PyObject *key;
	PyObject *value;

	if (!job || !step || !steps || !list || PyDict_SetItem(step, WORD(kernel), kernel->name) ||
	    PyDict_SetItem(step, WORD(args), list) || PyList_Append(steps, step) ||
	    PyDict_SetItem(job, WORD(buffers), buffers) || PyDict_SetItem(job, WORD(steps), steps))
		return NULL;
	for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);)
		if (PyDict_SetItem(PySet_Contains(kernel->job_keys, key) ? job : step, key, value))
			return NULL;
	return give_away(&job);
}

static PyObject *kernel_job(PyObject *self, PyObject *args, PyObject *keywords)
{
	return make_job((struct kernel *)self, args, keywords);
}

/* Calling. */

static bool has_effect(PyObject *buffer)
{
	return PyDict_Check(buffer) ? PyDict_GetItem(buffer, WORD(output)) ||
	                                      PyDict_GetItem(buffer, WORD(keep)) ||
	                                      PyDict_GetItem(buffer, WORD(from))
	                            : is_instance(buffer, hooks.Kept);
}

static bool choose_sending(PyObject *buffers, enum sending *how)
{
	bool has_any_effect = !PyDict_Size(buffers);
	bool are_all_kept = PyDict_Size(buffers);
	PyObject *name;
	PyObject *buffer;

	for (Py_ssize_t at = 0; PyDict_Next(buffers, &at, &name, &buffer);) {
		has_any_effect = has_any_effect || has_effect(buffer);
		are_all_kept = are_all_kept && is_instance(buffer, hooks.Kept);
	}
	*how = are_all_kept ? SEND_OR_QUEUE : SEND_AND_WAIT;
	return has_any_effect ||
	       raise_invalid(
	               "nothing that the kernel writes would come back; mark its outputs with "
	               "gpud.out(), out_like(), into() or inout()");
}

static bool is_quiet_success(struct gpud_reply *reply)
{
	return !gpud_reply_error(reply) && !gpud_reply_has_text(reply);
}

/* The session sees to those that have something to say. */
static bool drop_finished(PyObject *session, PyObject *queued)
{
	struct gpud_reply *reply = NULL;
	Py_ssize_t count = 0;

	while (count < PyList_Size(queued) &&
	       (reply = gpud_job_reply(((struct ticket *)PyList_GetItem(queued, count))->job)) &&
	       is_quiet_success(reply)) {
		reply = NULL;
		count++;
	}
	if (count && PyList_SetSlice(queued, 0, count, NULL))
		return false;

	OWNED PyObject *none = reply ? PyObject_CallMethod(session, "collect_queued", NULL) : NULL;
	return !reply || none;
}

/* Finding the line takes longer the longer the function is, so that is left for an error. */
static PyObject *describe_origin(const struct kernel *kernel)
{
	PyFrameObject *frame = PyEval_GetFrame();
	OWNED PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : Py_NewRef(Py_None);
	OWNED PyObject *offset =
	        frame ? PyObject_GetAttr((PyObject *)frame, WORD(f_lasti)) : PyLong_FromLong(0);
	OWNED PyObject *thread = PyLong_FromUnsignedLong(PyThread_get_thread_ident());

	return offset && thread ? PyTuple_Pack(4, kernel->name, code, offset, thread) : NULL;
}

static PyObject *enqueue(const struct kernel *kernel, PyObject *session, struct ticket *ticket)
{
	OWNED PyObject *queued = PyObject_GetAttr(session, WORD(queued));

	return queued && (ticket->origin = describe_origin(kernel)) &&
	                       !PyList_Append(queued, (PyObject *)ticket) &&
	                       drop_finished(session, queued)
	               ? Py_NewRef(Py_None)
	               : NULL;
}

/* A call that is lost behind a queued one is no mistake of its own. */
static bool was_refused(const struct ticket *ticket)
{
	const struct gpud_reply *reply = gpud_job_reply(ticket->job);

	return reply && !gpud_job_request(ticket->job) &&
	       strcmp(gpud_reply_error(reply), "lost") != 0;
}

/* The one array of the usual call, or NULL. */
static PyObject *find_sole_output(const struct ticket *ticket)
{
	PyObject *name;
	PyObject *output = NULL;

	if (PyDict_Size(ticket->outputs) == 1 && ticket->is_plain && !ticket->needs_widening &&
	    is_quiet_success(gpud_job_reply(ticket->job)))
		PyDict_Next(ticket->outputs, &(Py_ssize_t){0}, &name, &output);
	return output;
}

static PyObject *find_session(const struct kernel *kernel)
{
	OWNED PyObject *session = PyObject_GetAttr(kernel->client, WORD(_session));

	return session == Py_None ? PyObject_CallMethod(kernel->client, "_open", NULL)
	                          : give_away(&session);
}

static PyObject *kernel_run(PyObject *self, PyObject *job)
{
	const struct kernel *kernel = (struct kernel *)self;
	enum sending how;

	if (!choose_sending(PyDict_GetItem(job, WORD(buffers)), &how))
		return NULL;

	OWNED PyObject *session = find_session(kernel);
	OWNED PyObject *sent = session ? (PyObject *)ticket_send(session, job, NULL, how) : NULL;
	struct ticket *ticket = (struct ticket *)sent;
	if (!ticket)
		return NULL;
	if (ticket->is_queued && !was_refused(ticket))
		return enqueue(kernel, session, ticket);
	return Py_XNewRef(find_sole_output(ticket))
	               ?: PyObject_CallMethod(session, "finish_call", "O", sent);
}

static PyObject *kernel_call(PyObject *self, PyObject *args, PyObject *keywords)
{
	if (keywords && PyDict_GetItem(keywords, WORD(time)))
		return raise_invalid("a call returns no timings; use run(kernel.job(...)).steps");

	OWNED PyObject *job = kernel_job(self, args, keywords);
	return job ? kernel_run(self, job) : NULL;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords)
{
	struct kernel given;

	if (!PyArg_ParseTuple(args, "OUO!O!p", &given.client, &given.name, &PyDict_Type,
	                      &given.model, &PyFrozenSet_Type, &given.job_keys, &given.needs_types))
		return NULL;

	struct kernel *kernel = (struct kernel *)PyType_GenericAlloc(type, 0);
	if (kernel) {
		kernel->client = Py_NewRef(given.client);
		kernel->name = Py_NewRef(given.name);
		kernel->model = Py_NewRef(given.model);
		kernel->job_keys = Py_NewRef(given.job_keys);
		kernel->needs_types = given.needs_types;
	}
	return (PyObject *)kernel;
}

static void kernel_dealloc(PyObject *self)
{
	struct kernel *kernel = (struct kernel *)self;

	Py_DECREF(kernel->client);
	Py_DECREF(kernel->name);
	Py_DECREF(kernel->model);
	Py_DECREF(kernel->job_keys);
	free_instance(self);
}

static PyMethodDef methods[] = {
        {"_job", (PyCFunction)(void (*)(void))kernel_job, METH_VARARGS | METH_KEYWORDS, NULL},
        {"_run", kernel_run, METH_O, NULL},
        {0},
};

PyType_Spec kernel_spec = {
        "gpud._gpud.Kernel",
        sizeof(struct kernel),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
        .slots = (PyType_Slot[]){{Py_tp_new, kernel_new},
                                 {Py_tp_dealloc, kernel_dealloc},
                                 {Py_tp_call, kernel_call},
                                 {Py_tp_methods, methods},
                                 {0}},
};
