#include "client/python/extension/tensors.h"

#include <dlpack/dlpack.h>

#include "client/python/extension/arrays.h"
#include "client/python/extension/connection.h"
#include "client/python/extension/hooks.h"

#define CAPSULE_NAME "dltensor" /* until a consumer takes it over */

/* These are newer than Debian 12's header. */
enum { DLPACK_BOOL = 6, DLPACK_FLOAT8_E4M3FN = 10, DLPACK_FLOAT8_E5M2 = 12 };

static const DLDataType dtypes[] = {
        [GPUD_BOOL] = {DLPACK_BOOL, 8, 1},
        [GPUD_INT8] = {kDLInt, 8, 1},
        [GPUD_INT16] = {kDLInt, 16, 1},
        [GPUD_INT32] = {kDLInt, 32, 1},
        [GPUD_INT64] = {kDLInt, 64, 1},
        [GPUD_UINT8] = {kDLUInt, 8, 1},
        [GPUD_UINT16] = {kDLUInt, 16, 1},
        [GPUD_UINT32] = {kDLUInt, 32, 1},
        [GPUD_UINT64] = {kDLUInt, 64, 1},
        [GPUD_FLOAT16] = {kDLFloat, 16, 1},
        [GPUD_BFLOAT16] = {kDLBfloat, 16, 1},
        [GPUD_FLOAT32] = {kDLFloat, 32, 1},
        [GPUD_FLOAT64] = {kDLFloat, 64, 1},
        [GPUD_FLOAT8_E4M3FN] = {DLPACK_FLOAT8_E4M3FN, 8, 1},
        [GPUD_FLOAT8_E5M2] = {DLPACK_FLOAT8_E5M2, 8, 1},
        [GPUD_COMPLEX64] = {kDLComplex, 64, 1},
        [GPUD_COMPLEX128] = {kDLComplex, 128, 1},
};

/* The capsule is not taken over, so it keeps the tensor alive and then frees it. */
PyObject *tensors_describe(UNUSED PyObject *module, PyObject *capsule)
{
	const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, CAPSULE_NAME);

	if (!managed)
		return NULL;

	const DLTensor *tensor = &managed->dl_tensor;
	int dtype = ARRAY_LENGTH(dtypes) - 1;
	while (dtype >= 0 && memcmp(&dtypes[dtype], &tensor->dtype, sizeof(*dtypes)) != 0)
		dtype--;
	return Py_BuildValue("KiNN", (unsigned long long)tensor->data + tensor->byte_offset, dtype,
	                     array_tuple_of(tensor->shape, tensor->ndim, 1),
	                     tensor->strides ? array_tuple_of(tensor->strides, tensor->ndim,
	                                                      tensor->dtype.bits / 8)
	                                     : Py_NewRef(Py_None));
}

struct mapping {
	PyObject_HEAD struct gpud_mapping *mapping;
};

static struct gpud_mapping *mapping_of(PyObject *self)
{
	return ((struct mapping *)self)->mapping;
}

static PyObject *mapping_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords)
{
	struct connection *connection;
	struct gpud_reply *failure;
	const char *name;

	if (!PyArg_ParseTuple(args, "O!s", connection_type, &connection, &name) ||
	    !connection_check(connection))
		return NULL;

	OWNED PyObject *self = PyType_GenericAlloc(type, 0);
	if (!self)
		return NULL;

	PyThreadState *thread = PyEval_SaveThread();
	((struct mapping *)self)->mapping = gpud_map(connection->gpud, name, &failure);
	PyEval_RestoreThread(thread);
	return failure ? raise_failure(failure) : give_away(&self);
}

static void mapping_dealloc(PyObject *self)
{
	PyThreadState *thread = PyEval_SaveThread();

	gpud_unmap(mapping_of(self));
	PyEval_RestoreThread(thread);
	free_instance(self);
}

static PyObject *synchronize(PyObject *self, UNUSED PyObject *unused)
{
	PyThreadState *thread = PyEval_SaveThread();
	struct gpud_reply *failure = gpud_synchronize(mapping_of(self));

	PyEval_RestoreThread(thread);
	return failure ? raise_failure(failure) : Py_NewRef(Py_None);
}

struct export
{
	DLManagedTensor managed;
	struct arena arena; /* that holds this */
};

/* A consumer may call this on any thread, and even after the interpreter has gone. */
static void delete_export(DLManagedTensor *managed)
{
	struct arena arena = CONTAINER_OF(managed, struct export, managed)->arena;

	if (Py_IsInitialized()) {
		PyGILState_STATE state = PyGILState_Ensure();

		Py_DECREF((PyObject *)managed->manager_ctx);
		PyGILState_Release(state);
	}
	arena_free(&arena);
}

static void delete_if_untaken(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, CAPSULE_NAME))
		delete_export(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

static PyObject *export_tensor(PyObject *self, PyObject *args)
{
	struct arena arena = {0};
	Py_ssize_t offset;
	unsigned dtype;
	PyObject *shape;
	PyObject *strides;

	if (!PyArg_ParseTuple(args, "nIO!O!", &offset, &dtype, &PyTuple_Type, &shape, &PyTuple_Type,
	                      &strides))
		return NULL;

	struct export *export = ARENA_NEW(&arena, struct export, 1);
	export->managed = (DLManagedTensor){
	        {(char *)mapping_of(self)->data + offset,
	         {kDLCUDA, mapping_of(self)->device},
	         (int)PyTuple_Size(shape),
	         dtypes[dtype % ARRAY_LENGTH(dtypes)],
	         array_read_sides(shape, &arena),
	         array_read_sides(strides, &arena),
	         0},
	        Py_NewRef(self),
	        delete_export,
	};
	export->arena = arena;

	PyObject *capsule = PyCapsule_New(&export->managed, CAPSULE_NAME, delete_if_untaken);
	if (!capsule)
		delete_export(&export->managed);
	return capsule;
}

static PyObject *get_device(PyObject *self, UNUSED void *unused)
{
	return PyLong_FromLong(mapping_of(self)->device);
}

static PyMethodDef methods[] = {
        {"synchronize", synchronize, METH_NOARGS, NULL},
        {"export", export_tensor, METH_VARARGS, NULL},
        {0},
};

PyType_Spec mapping_spec = {
        "gpud._gpud.Mapping",
        sizeof(struct mapping),
        .flags = Py_TPFLAGS_DEFAULT,
        .slots =
                (PyType_Slot[]){{Py_tp_new, mapping_new},
                                {Py_tp_dealloc, mapping_dealloc},
                                {Py_tp_methods, methods},
                                {Py_tp_getset, (PyGetSetDef[]){{"device", .get = get_device}, {0}}},
                                {0}},
};
