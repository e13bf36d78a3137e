#include "client/python/extension/hooks.h"

struct hooks hooks;
PyObject *words[N_WORDS];

bool words_init(void)
{
#define SPELL(name) #name,
	static const char *const texts[] = {WORDS(SPELL)};

	for (size_t i = 0; i < N_WORDS; i++)
		if (!(words[i] = PyUnicode_InternFromString(texts[i])))
			return false;
	return true;
}

PyObject *hooks_bind(UNUSED PyObject *module, PyObject *source)
{
#define FETCH(name) (hooks.name = PyObject_GetAttrString(source, #name)) &&
	return HOOKS(FETCH) true ? Py_NewRef(Py_None) : NULL;
}

PyObject *raise_invalid(const char *message)
{
	PyErr_SetString(hooks.InvalidError, message);
	return NULL;
}

PyObject *text_of(struct gpud_reply *reply)
{
	const char *text = gpud_reply_json(reply, "") ?: "";

	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_failure(struct gpud_reply *failure)
{
	OWNED PyObject *text = text_of(failure);
	OWNED PyObject *error =
	        text ? PyObject_CallFunctionObjArgs(hooks.failure, text, NULL) : NULL;

	gpud_reply_free(failure);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	return NULL;
}
