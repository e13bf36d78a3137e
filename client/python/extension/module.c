#include "client/python/extension/arrays.h"
#include "client/python/extension/code.h"
#include "client/python/extension/finalizer.h"
#include "client/python/extension/hooks.h"
#include "client/python/extension/kernel.h"
#include "client/python/extension/launcher.h"
#include "client/python/extension/tensors.h"
#include "client/python/extension/ticket.h"
#include "protocol/dtype.h"

static PyObject *version(UNUSED PyObject *module, UNUSED PyObject *unused)
{
	return PyUnicode_FromString(gpud_version());
}

static PyObject *list_dtypes(UNUSED PyObject *module, UNUSED PyObject *unused)
{
	OWNED PyObject *names = PyList_New(0);

	for (size_t i = 0; names && i < DTYPE_COUNT; i++) {
		OWNED PyObject *name = PyUnicode_FromString(dtype_names[i]);

		if (!name || PyList_Append(names, name))
			return NULL;
	}
	return give_away(&names);
}

static PyObject *to_json(UNUSED PyObject *module, PyObject *value)
{
	struct encoder encoder = {0};
	PyObject *text =
	        encode_plain(&encoder, value) ? PyBytes_FromString(encoder.text.data) : NULL;

	encoder_free(&encoder);
	return text;
}

/* The job that `open` makes of a string, with its params filled in. */
static PyObject *describe(PyObject *args, struct gpud_job *(*open)(const char *string))
{
	const char *string;
	PyObject *settings;
	const char **list = PyArg_ParseTuple(args, "yO!", &string, &PyTuple_Type, &settings)
	                            ? settings_list(settings)
	                            : NULL;

	if (!list)
		return NULL;

	size_t count = PyTuple_Size(settings);
	PyThreadState *thread = PyEval_SaveThread();
	struct gpud_job *job = open(string);
	gpud_job_set_params(job, list, count);

	struct gpud_reply *reply = gpud_job_describe(job);
	gpud_job_free(job);
	free(list);
	PyEval_RestoreThread(thread);

	PyObject *text = text_of(reply);
	gpud_reply_free(reply);
	return text;
}

static PyObject *load(UNUSED PyObject *module, PyObject *args)
{
	return describe(args, gpud_job_read);
}

static struct gpud_job *open_text(const char *json)
{
	return gpud_job_create(json, NULL, 0);
}

static PyObject *fill_in(UNUSED PyObject *module, PyObject *args)
{
	return describe(args, open_text);
}

static PyMethodDef functions[] = {
        {"version", version, METH_NOARGS, NULL},
        {"list_dtypes", list_dtypes, METH_NOARGS, NULL},
        {"spell_dtype", arrays_spell_dtype, METH_O, NULL},
        {"bind", hooks_bind, METH_O, NULL},
        {"note_shared", arrays_note_shared, METH_NOARGS, NULL},
        {"describe_tensor", tensors_describe, METH_O, NULL},
        {"to_json", to_json, METH_O, NULL},
        {"load", load, METH_VARARGS, NULL},
        {"fill_in", fill_in, METH_VARARGS, NULL},
        {"start", tickets_start, METH_VARARGS, NULL},
        {"start_together", tickets_start_together, METH_VARARGS, NULL},
        {"run", tickets_run, METH_VARARGS, NULL},
        {0},
};

static PyObject *add_type(PyObject *module, PyType_Spec *spec)
{
	PyObject *type = PyType_FromSpec(spec);

	return type && !PyModule_AddType(module, (PyTypeObject *)type) ? type : NULL;
}

PyMODINIT_FUNC PyInit__gpud(void);

PyMODINIT_FUNC PyInit__gpud(void)
{
	static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "gpud._gpud", .m_size = -1,
	                                 .m_methods = functions};
	OWNED PyObject *module = PyModule_Create(&definition);

	connections_watch_forks();
	return module && words_init() && (code_type = add_type(module, &code_spec)) &&
	                       (connection_type = add_type(module, &connection_spec)) &&
	                       (ticket_type = add_type(module, &ticket_spec)) &&
	                       add_type(module, &kernel_spec) && add_type(module, &mapping_spec) &&
	                       add_type(module, &finalizer_spec) && add_type(module, &launcher_spec)
	               ? give_away(&module)
	               : NULL;
}
