#include "client/python/extension/encoder.h"

#include "base/json.h"
#include "client/python/extension/arrays.h"
#include "client/python/extension/code.h"
#include "client/python/extension/hooks.h"

/* Numbers past so many stay in the text. So do sizes that the daemon may refuse, since it names a
 * value's place in the job but a var's only by its name. */
enum { MAX_NUMBERS = 256, MAX_SIZE = INT32_MAX, MAX_DEPTH = 512 };

/* Where in a job a value stands. */
enum place {
	PLAIN,
	JOB,
	STRAY, /* under a key that no job has, where an array may be a misspelt output */
	BUFFERS,
	BUFFER,
	STEPS,
	VALUES,
	SIZES,
};

static bool encode(struct encoder *encoder, PyObject *value, enum place place);

static bool put(struct encoder *encoder, const char *text)
{
	bytes_append_string(&encoder->text, text);
	return true;
}

static size_t count_args(const struct encoder *encoder)
{
	return encoder->args.size / sizeof(struct gpud_arg);
}

static bool put_argument(struct encoder *encoder, struct gpud_arg arg)
{
	put(encoder, "{\"$arg\":");
	json_print_unsigned(&encoder->text, count_args(encoder));
	bytes_append(&encoder->args, &arg, sizeof(arg));
	return put(encoder, "}");
}

static bool put_quoted(struct encoder *encoder, const char *text, Py_ssize_t size)
{
	const char *end = text + size;

	put(encoder, "\"");
	for (const char *at = text;; text = ++at) {
		while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
			at++;
		bytes_append(&encoder->text, text, (size_t)(at - text));
		if (at == end)
			return put(encoder, "\"");
		if (!*at)
			return raise_invalid("a string in a job cannot hold \\u0000");
		bytes_append(&encoder->text,
		             (char[]){'\\', 'u', '0', '0', (char)('0' + *at / 16),
		                      "0123456789abcdef"[*at % 16]},
		             sizeof("\\u0000") - 1);
	}
}

/* A path that is not UTF-8 comes with surrogates in place of its bytes. */
static bool encode_string(struct encoder *encoder, PyObject *string)
{
	Py_ssize_t size;
	const char *text = PyUnicode_AsUTF8AndSize(string, &size);

	if (text)
		return put_quoted(encoder, text, size);
	PyErr_Clear();

	OWNED PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape");
	if (bytes)
		return put_quoted(encoder, PyBytes_AsString(bytes), PyBytes_Size(bytes));
	return raise_invalid("a string in the job holds half of a surrogate pair");
}

static bool put_text_of(struct encoder *encoder, PyObject *string)
{
	const char *text = string ? PyUnicode_AsUTF8AndSize(string, NULL) : NULL;

	return text && put(encoder, text);
}

static bool encode_integer(struct encoder *encoder, PyObject *value, enum place place)
{
	int overflow;
	long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);

	if (overflow) {
		OWNED PyObject *digits = PyNumber_ToBase(value, 10);

		return put_text_of(encoder, digits);
	}
	if (count_args(encoder) < MAX_NUMBERS &&
	    (place == VALUES || (place == SIZES && integer > 0 && integer <= MAX_SIZE)))
		return put_argument(encoder, gpud_integer(integer));
	put(encoder, integer < 0 ? "-" : "");
	json_print_unsigned(&encoder->text, integer < 0 ? -(uint64_t)integer : (uint64_t)integer);
	return true;
}

static bool encode_real(struct encoder *encoder, double real, enum place place)
{
	if (place == VALUES && count_args(encoder) < MAX_NUMBERS)
		return put_argument(encoder, gpud_real(real));
	if (!isfinite(real))
		return put(encoder, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");

	char *text = PyOS_double_to_string(real, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
	bool ok = text && put(encoder, text);
	PyMem_Free(text);
	return ok;
}

static bool encode_list(struct encoder *encoder, PyObject *list, enum place place)
{
	put(encoder, "[");
	for (Py_ssize_t i = 0; i < Py_SIZE(list); i++) {
		OWNED PyObject *item = Py_NewRef(PyList_Check(list) ? PyList_GetItem(list, i)
		                                                    : PyTuple_GetItem(list, i));

		if (!(put(encoder, i ? "," : "") && encode(encoder, item, place)))
			return false;
	}
	return put(encoder, "]");
}

/* The settings of a texture or tensor map are part of the plan. */
static bool names_object(PyObject *key)
{
	return key == WORD(tensor_map) || key == WORD(texture) || key == WORD(surface) ||
	       key == WORD(sampler);
}

static enum place place_of_member(enum place place, PyObject *key)
{
	switch (place) {
	case JOB:
		return key == WORD(buffers)   ? BUFFERS
		       : key == WORD(steps)   ? STEPS
		       : key == WORD(kernels) ? PLAIN
		                              : STRAY;
	case BUFFER:
		return key == WORD(shape) || key == WORD(byte_offset) ? SIZES
		       : key == WORD(fill)                            ? VALUES
		       : key == WORD(data)                            ? PLAIN
		                                                      : STRAY;
	case STEPS:
		return key == WORD(args)                        ? VALUES
		       : key == WORD(grid) || key == WORD(size) ? SIZES
		       : key == WORD(steps)                     ? STEPS
		                                                : PLAIN;
	case VALUES:
		return key == WORD(offset) ? SIZES : names_object(key) ? PLAIN : VALUES;
	case STRAY:
		return key == WORD(byte_offset) ? SIZES : STRAY;
	default:
		return PLAIN;
	}
}

static bool is_json(PyObject *value)
{
	return PyBool_Check(value) || PyList_Check(value) || PyTuple_Check(value) ||
	       PyDict_Check(value) || PyUnicode_Check(value) || value == Py_None;
}

/* A buffer's `data` or `output`. */
static bool encode_contents(struct encoder *encoder, PyObject *name, PyObject *key, PyObject *value)
{
	bool is_output = key == WORD(output);
	struct gpud_array *array = NULL;
	PyObject *result = Py_None;

	if (!is_json(value) && !array_describe(encoder, name, value, is_output, &array, &result))
		return false;
	encoder->reply_has_more |= is_output && !array && !PyBool_Check(value);
	if (is_output && value != Py_False && PyDict_SetItem(encoder->outputs, name, result))
		return false;
	return array ? put_argument(encoder, gpud_array(array))
	             : encode(encoder, value, place_of_member(BUFFER, key));
}

static bool encode_buffer(struct encoder *encoder, PyObject *name, PyObject *buffer);

/* `name` is a buffer's, if this is one. Keys are interned, and so compared by their addresses. */
static bool encode_members(struct encoder *encoder, PyObject *object, enum place place,
                           PyObject *name)
{
	const char *separator = "";
	PyObject *given_key;
	PyObject *given_value;

	put(encoder, "{");
	for (Py_ssize_t at = 0; PyDict_Next(object, &at, &given_key, &given_value);
	     separator = ",") {
		OWNED PyObject *value = Py_NewRef(given_value);
		OWNED PyObject *key = PyUnicode_Check(given_key) ? PyUnicode_FromObject(given_key)
		                                                 : PyObject_Str(given_key);

		if (key && place != PLAIN && place != BUFFERS)
			PyUnicode_InternInPlace(&key);
		if (!(key && put(encoder, separator) && encode_string(encoder, key) &&
		      put(encoder, ":")))
			return false;
		encoder->reply_has_more |= name && key == WORD(keep);
		if (name && key == WORD(keep) && !PyDict_Contains(encoder->outputs, name) &&
		    PyDict_SetItem(encoder->outputs, name, Py_None))
			return false;
		if (!(place == BUFFERS ? encode_buffer(encoder, key, value)
		      : name && (key == WORD(data) || key == WORD(output))
		              ? encode_contents(encoder, name, key, value)
		              : encode(encoder, value, place_of_member(place, key))))
			return false;
	}
	return put(encoder, "}");
}

static bool needs_spelling(PyObject *buffer)
{
	PyObject *source = PyDict_GetItem(buffer, WORD(from));
	PyObject *keep = PyDict_GetItem(buffer, WORD(keep));

	return (source && !PyUnicode_Check(source)) || (keep && PyBool_Check(keep));
}

/* NULL without an exception if there is more to using it than naming it. */
static PyObject *spell_kept(const struct encoder *encoder, PyObject *kept)
{
	OWNED PyObject *handle = PyObject_GetAttr(kept, WORD(_handle));
	OWNED PyObject *user = handle ? PyObject_GetAttr(handle, WORD(user)) : NULL;
	OWNED PyObject *buffer =
	        user == encoder->session ? PyObject_GetAttr(kept, WORD(_buffer)) : NULL;

	return buffer == Py_None ? NULL : give_away(&buffer);
}

static bool encode_buffer(struct encoder *encoder, PyObject *name, PyObject *buffer)
{
	if (is_instance(buffer, hooks.ndarray))
		return put(encoder, "{\"data\":") &&
		       encode_contents(encoder, name, WORD(data), buffer) && put(encoder, "}");

	OWNED PyObject *spelt = PyDict_Check(buffer) && !needs_spelling(buffer) ? Py_NewRef(buffer)
	                        : is_instance(buffer, hooks.Kept) ? spell_kept(encoder, buffer)
	                                                          : NULL;
	if (!spelt && !PyErr_Occurred()) {
		encoder->is_slow = true;
		spelt = PyObject_CallMethod(encoder->session, "spell", "OOO", name, buffer,
		                            encoder->kept);
	}
	encoder->reply_has_more |= spelt && !PyDict_Check(spelt);
	return spelt && (PyDict_Check(spelt) ? encode_members(encoder, spelt, BUFFER, name)
	                                     : encode(encoder, spelt, PLAIN));
}

/* The daemon will refuse the key, so a large array need not be written out. */
static bool encode_stray(struct encoder *encoder, PyObject *value)
{
	struct gpud_array *array = NULL;
	PyObject *result;

	if (!array_describe(encoder, Py_None, value, false, &array, &result))
		PyErr_Clear();
	if (array) {
		struct gpud_arg arg = gpud_array(array);

		bytes_append(&encoder->args, &arg, sizeof(arg));
	}
	return array && array->rank ? put(encoder, "[]") : encode(encoder, value, PLAIN);
}

static bool encode_other(struct encoder *encoder, PyObject *value, enum place place)
{
	struct gpud_code *code = code_of(value);

	if (code)
		return put_argument(encoder, gpud_code(code));
	if (place == STRAY && is_instance(value, hooks.ndarray))
		return encode_stray(encoder, value);

	/* Bytes are the digits of a number. */
	OWNED PyObject *plain = PyObject_CallFunctionObjArgs(hooks.plain, value, NULL);
	return plain && (PyBytes_Check(plain) ? put(encoder, PyBytes_AsString(plain))
	                                      : encode(encoder, plain, place));
}

static bool encode_number(struct encoder *encoder, PyObject *number, enum place place)
{
	return put(encoder, "{\"") && put_text_of(encoder, PyList_GetItem(number, NUMBER_DTYPE)) &&
	       put(encoder, "\":") &&
	       encode(encoder, PyList_GetItem(number, NUMBER_VALUE), place) && put(encoder, "}");
}

static bool encode(struct encoder *encoder, PyObject *value, enum place place)
{
	if (Py_IS_TYPE(value, (PyTypeObject *)hooks.Number))
		return encode_number(encoder, value, place);
	if (PyUnicode_Check(value))
		return encode_string(encoder, value);
	if (PyBool_Check(value) || value == Py_None)
		return put(encoder, value == Py_None   ? "null"
		                    : value == Py_True ? "true"
		                                       : "false");
	if (PyLong_Check(value))
		return encode_integer(encoder, value, place);
	if (!PyDict_Check(value) && !PyList_Check(value) && PyFloat_Check(value))
		return encode_real(encoder, PyFloat_AsDouble(value), place);
	if (encoder->depth == MAX_DEPTH)
		return raise_invalid("the job is nested too deeply, or holds itself");
	encoder->depth++;

	bool ok = PyDict_Check(value) ? encode_members(encoder, value, place, NULL)
	          : PyList_Check(value) || PyTuple_Check(value)
	                  ? encode_list(encoder, value, place == BUFFERS ? PLAIN : place)
	                  : encode_other(encoder, value, place);
	encoder->depth--;
	return ok;
}

bool encode_plain(struct encoder *encoder, PyObject *value)
{
	return encode(encoder, value, PLAIN);
}

bool encode_job(struct encoder *encoder, PyObject *job)
{
	/* A param can stand for anything. */
	encoder->reply_has_more = PyDict_GetItem(job, WORD(params));
	return encode(encoder, job, JOB);
}

void encoder_free(struct encoder *encoder)
{
	bytes_free(&encoder->text);
	bytes_free(&encoder->args);
	arena_free(&encoder->arena);
}
