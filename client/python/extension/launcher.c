#include "client/python/extension/launcher.h"

#include "client/python/extension/hooks.h"
#include "client/python/extension/kernel.h"

enum { MAX_KEY_ITEMS = 256, DIVISOR = 16 };

/* The fields of the classes in gpud/triton/recipes.py. */
enum { MEMORY_RECIPES, MEMORY_POSITIONS, MEMORY_IS_VARIABLE, MEMORY_VARIABLES };
enum { SLOT_SOURCE, SLOT_PATH };
enum { FORM_JOB, FORM_BUFFERS, FORM_STEP, FORM_ARGS };
enum {
	RECIPE_RUN,
	RECIPE_FORMS,
	RECIPE_MAKE_FORM,
	RECIPE_SLOTS,
	RECIPE_IS_PLAIN,
	RECIPE_COMPLETE,
	RECIPE_DEFAULTS,
	RECIPE_GLOBALS,
};

struct call {
	PyObject *grid;
	PyObject *args;
	PyObject *keywords; /* may be NULL, and may have the grid too */
};

/* The key. Each of these returns false if the call needs a closer look, perhaps with an
 * exception that is of no interest. */

struct key {
	PyObject *items[MAX_KEY_ITEMS];
	Py_ssize_t count;
};

static bool add(struct key *key, PyObject *item)
{
	if (!item || key->count == MAX_KEY_ITEMS)
		return false;
	key->items[key->count++] = Py_NewRef(item);
	return true;
}

static bool add_number(struct key *key, Py_ssize_t number)
{
	OWNED PyObject *item = PyLong_FromSsize_t(number);

	return add(key, item);
}

static bool add_type(struct key *key, PyObject *value)
{
	return add(key, (PyObject *)Py_TYPE(value));
}

static bool add_integer(struct key *key, PyObject *value)
{
	int overflow;
	long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
	bool is_wide = integer < INT32_MIN || integer > INT32_MAX;

	return !overflow &&
	       add_number(key, (integer == 1) | (integer % DIVISOR == 0) << 1 | is_wide << 2);
}

/* NumPy gives a buffer without strides only if the array is contiguous. */
static bool add_array(struct key *key, PyObject *array)
{
	Py_buffer view;

	if (!Py_IS_TYPE(array, (PyTypeObject *)hooks.ndarray) ||
	    PyObject_GetBuffer(array, &view, PyBUF_ND))
		return false;
	PyBuffer_Release(&view);

	OWNED PyObject *dtype = PyObject_GetAttr(array, WORD(dtype));
	return add(key, dtype);
}

/* One that has none of these three takes its dtype from elsewhere. */
static bool add_buffer(struct key *key, PyObject *buffer)
{
	PyObject *dtype = PyDict_GetItem(buffer, WORD(dtype));
	PyObject *data = PyDict_GetItem(buffer, WORD(data));
	PyObject *output = PyDict_GetItem(buffer, WORD(output));

	if (output == Py_True)
		output = NULL;
	return (dtype || data || output) && add_type(key, buffer) && add(key, dtype ?: Py_None) &&
	       (data ? add_array(key, data) : add(key, Py_None)) &&
	       (output ? add_array(key, output) : add(key, Py_None));
}

static bool add_kept(struct key *key, PyObject *kept)
{
	OWNED PyObject *buffer = PyObject_GetAttr(kept, WORD(_buffer));

	return buffer && PyDict_Check(buffer) && add(key, PyDict_GetItem(buffer, WORD(dtype)));
}

/* A buffer's start is always aligned, so only its dtype counts. */
static bool add_variable(struct key *key, PyObject *value)
{
	if (PyLong_CheckExact(value))
		return add_integer(key, value);
	if (PyFloat_CheckExact(value) || PyBool_Check(value) || value == Py_None)
		return add_type(key, value);
	if (Py_IS_TYPE(value, (PyTypeObject *)hooks.Kept))
		return add_kept(key, value);
	if (Py_IS_TYPE(value, (PyTypeObject *)hooks.Buffer))
		return add_buffer(key, value);
	if (!PyTuple_CheckExact(value))
		return add_array(key, value);

	bool ok = add_type(key, value) && add_number(key, PyTuple_Size(value));
	for (Py_ssize_t i = 0; ok && i < PyTuple_Size(value); i++)
		ok = add_variable(key, PyTuple_GetItem(value, i));
	return ok;
}

/* Equal constants may differ: 1 equals both True and 1.0, and 0.0 equals -0.0. */
static bool add_constant(struct key *key, PyObject *value)
{
	if (!add_type(key, value))
		return false;
	if (PyFloat_CheckExact(value))
		return add(key, value) && add_number(key, !signbit(PyFloat_AsDouble(value)));
	if (PyLong_Check(value) || (!PyTuple_Check(value) && !PyNumber_Check(value)))
		return add(key, value);
	/* Such as tl.constexpr. Only the same object is sure to be the same number. */
	if (!PyTuple_Check(value))
		return add(key, value) && add_number(key, (Py_ssize_t)value);

	bool ok = add_number(key, PyTuple_Size(value));
	for (Py_ssize_t i = 0; ok && i < PyTuple_Size(value); i++)
		ok = add_constant(key, PyTuple_GetItem(value, i));
	return ok;
}

static bool add_argument(struct key *key, bool is_variable, PyObject *value)
{
	return is_variable ? add_variable(key, value) : add_constant(key, value);
}

static bool add_call(struct key *key, PyObject *memory, const struct call *call)
{
	PyObject *is_variable = PyTuple_GetItem(memory, MEMORY_IS_VARIABLE);
	PyObject *variables = PyTuple_GetItem(memory, MEMORY_VARIABLES);
	Py_ssize_t count = PyTuple_Size(call->args);
	bool ok = count <= PyBytes_Size(is_variable) && add_number(key, count);
	const char *flags = PyBytes_AsString(is_variable);
	PyObject *name;
	PyObject *value;

	for (Py_ssize_t i = 0; ok && i < count; i++)
		ok = add_argument(key, flags[i], PyTuple_GetItem(call->args, i));
	for (Py_ssize_t at = 0;
	     ok && call->keywords && PyDict_Next(call->keywords, &at, &name, &value);)
		ok = name == WORD(grid) ||
		     (add(key, name) && add_argument(key, PySet_Contains(variables, name), value));
	return ok;
}

static PyObject *make_key(PyObject *memory, const struct call *call)
{
	struct key key;

	key.count = 0;

	PyObject *tuple = add_call(&key, memory, call) ? PyTuple_New(key.count) : NULL;
	for (Py_ssize_t i = 0; i < key.count; i++)
		if (tuple)
			PyTuple_SetItem(tuple, i, key.items[i]);
		else
			Py_DECREF(key.items[i]);
	return tuple;
}

/* Following a recipe. */

/* Triton has compiled in the values of the globals that the function uses. */
static bool is_current(PyObject *recipe)
{
	PyObject *globals = PyTuple_GetItem(recipe, RECIPE_GLOBALS);

	for (Py_ssize_t i = 0; i < PyTuple_Size(globals); i++) {
		PyObject *global = PyTuple_GetItem(globals, i);

		if (PyDict_GetItem(PyTuple_GetItem(global, 0), PyTuple_GetItem(global, 1)) !=
		    PyTuple_GetItem(global, 2))
			return false;
	}
	return true;
}

static PyObject *find_value(PyObject *slot, PyObject *recipe, const struct call *call)
{
	PyObject *source = PyTuple_GetItem(slot, SLOT_SOURCE);
	PyObject *path = PyTuple_GetItem(slot, SLOT_PATH);
	PyObject *value = NULL;

	if (PyLong_CheckExact(source))
		value = PyTuple_GetItem(call->args, PyLong_AsSsize_t(source));
	else if (!call->keywords || !(value = PyDict_GetItem(call->keywords, source)))
		value = PyDict_GetItem(PyTuple_GetItem(recipe, RECIPE_DEFAULTS), source);
	for (Py_ssize_t i = 0; i < Py_SIZE(path); i++)
		value = PyTuple_GetItem(value, PyLong_AsSsize_t(PyTuple_GetItem(path, i)));
	return value;
}

static bool fill_form(PyObject *form, PyObject *recipe, const struct call *call)
{
	PyObject *slots = PyTuple_GetItem(recipe, RECIPE_SLOTS);
	PyObject *buffers = PyTuple_GetItem(form, FORM_BUFFERS);
	PyObject *args = PyTuple_GetItem(form, FORM_ARGS);
	bool ok = true;

	for (Py_ssize_t i = 0; ok && i < Py_SIZE(slots); i++) {
		PyObject *slot = PyTuple_GetItem(slots, i);
		PyObject *value = find_value(slot, recipe, call);
		PyObject *arg = PyList_GetItem(args, i);

		if (Py_IS_TYPE(arg, (PyTypeObject *)hooks.Number)) {
			ok = !PyList_SetItem(arg, NUMBER_VALUE, Py_NewRef(value));
		} else if (value != Py_None) {
			PyObject *name = kernel_add_buffer(buffers, value, i);

			ok = name && !PyList_SetItem(args, i, name);
		}
	}
	return ok;
}

/* A grid that is a function takes the arguments by name. */
static PyObject *compute_grid(PyObject *memory, PyObject *recipe, const struct call *call)
{
	if (!PyCallable_Check(call->grid))
		return Py_NewRef(call->grid);

	PyObject *positions = PyTuple_GetItem(memory, MEMORY_POSITIONS);
	OWNED PyObject *named = PyDict_Copy(PyTuple_GetItem(recipe, RECIPE_DEFAULTS));
	if (!named || (call->keywords && PyDict_Update(named, call->keywords)))
		return NULL;
	for (Py_ssize_t i = 0; i < PyTuple_Size(call->args); i++)
		if (PyDict_SetItem(named, PyTuple_GetItem(positions, i),
		                   PyTuple_GetItem(call->args, i)))
			return NULL;
	return PyObject_CallFunctionObjArgs(call->grid, named, NULL);
}

/* What cannot be compared counts as empty, so that the package says what is wrong with it. */
static bool is_empty(PyObject *grid)
{
	OWNED PyObject *zero = PyLong_FromLong(0);
	int found = PyTuple_Check(grid) || PyList_Check(grid)
	                    ? PySequence_Contains(grid, zero)
	                    : PyObject_RichCompareBool(grid, zero, Py_EQ);

	if (found < 0)
		PyErr_Clear();
	return found;
}

static PyObject *make_job(PyObject *form, PyObject *recipe, PyObject *grid)
{
	PyObject *job = PyTuple_GetItem(form, FORM_JOB);

	if (PyTuple_GetItem(recipe, RECIPE_IS_PLAIN) != Py_True || is_empty(grid))
		return PyObject_CallFunctionObjArgs(PyTuple_GetItem(recipe, RECIPE_COMPLETE), job,
		                                    grid, NULL);
	return PyDict_SetItem(PyTuple_GetItem(form, FORM_STEP), WORD(grid), grid) ? NULL
	                                                                          : Py_NewRef(job);
}

/* A form in use has a reference besides the list's. Threads then come to have one each. */
static PyObject *take_form(PyObject *recipe)
{
	PyObject *forms = PyTuple_GetItem(recipe, RECIPE_FORMS);

	for (Py_ssize_t i = 0; i < Py_SIZE(forms); i++) {
		PyObject *form = PyList_GetItem(forms, i);

		if (Py_REFCNT(form) == 1)
			return Py_NewRef(form);
	}

	OWNED PyObject *form = PyObject_CallNoArgs(PyTuple_GetItem(recipe, RECIPE_MAKE_FORM));
	return form && !PyList_Append(forms, form) ? give_away(&form) : NULL;
}

static PyObject *follow(PyObject *recipe, PyObject *grid, const struct call *call)
{
	OWNED PyObject *form = take_form(recipe);

	if (!form)
		return NULL;

	OWNED PyObject *job = fill_form(form, recipe, call) ? make_job(form, recipe, grid) : NULL;
	PyObject *result =
	        job ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(recipe, RECIPE_RUN), job, NULL)
	            : NULL;
	PyDict_Clear(PyTuple_GetItem(form, FORM_BUFFERS));
	return result;
}

/* The subclass only prepares the call. It is made from here, so that if it is queued and fails,
 * the error names the caller's line. */
static PyObject *call_with_help(PyObject *self, PyObject *key, const struct call *call)
{
	OWNED PyObject *prepared =
	        PyObject_CallMethod(self, "_prepare", "OOOO", key ?: Py_None, call->grid,
	                            call->args, call->keywords ?: Py_None);
	PyObject *target;
	PyObject *args;
	PyObject *keywords;

	return prepared && PyArg_ParseTuple(prepared, "OO!O!", &target, &PyTuple_Type, &args,
	                                    &PyDict_Type, &keywords)
	               ? PyObject_Call(target, args, keywords)
	               : NULL;
}

static PyObject *launch(PyObject *self, const struct call *call)
{
	OWNED PyObject *memory = PyObject_GetAttr(self, WORD(_memory));

	if (!memory)
		return NULL;

	/* A key that cannot be hashed is just not found. */
	OWNED PyObject *key = call->grid != Py_None ? make_key(memory, call) : NULL;
	OWNED PyObject *recipe =
	        key ? Py_XNewRef(PyDict_GetItem(PyTuple_GetItem(memory, MEMORY_RECIPES), key))
	            : NULL;
	if (recipe && is_current(recipe)) {
		OWNED PyObject *grid = compute_grid(memory, recipe, call);

		return grid ? follow(recipe, grid, call) : NULL;
	}
	PyErr_Clear();
	return call_with_help(self, key, call);
}

static PyObject *launcher_call(PyObject *self, PyObject *args, PyObject *keywords)
{
	PyObject *grid = keywords ? PyDict_GetItem(keywords, WORD(grid)) : NULL;

	return launch(self, &(struct call){grid ?: Py_None, args, keywords});
}

static PyObject *call_on_grid(PyObject *pair, PyObject *args, PyObject *keywords)
{
	if (keywords && PyDict_GetItem(keywords, WORD(grid)))
		return raise_invalid("the grid is given twice, in brackets and as a keyword");
	return launch(PyTuple_GetItem(pair, 0),
	              &(struct call){PyTuple_GetItem(pair, 1), args, keywords});
}

static PyObject *launcher_subscript(PyObject *self, PyObject *grid)
{
	static PyMethodDef method = {"launch", (PyCFunction)(void (*)(void))call_on_grid,
	                             METH_VARARGS | METH_KEYWORDS, NULL};
	OWNED PyObject *pair = PyTuple_Pack(2, self, grid);

	return pair ? PyCFunction_New(&method, pair) : NULL;
}

PyType_Spec launcher_spec = {
        "gpud._gpud.Launcher",
        sizeof(PyObject),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
        .slots = (PyType_Slot[]){{Py_tp_call, launcher_call},
                                 {Py_mp_subscript, launcher_subscript},
                                 {0}},
};
