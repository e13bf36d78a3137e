/* Writes Python's values as JSON. In a job, arrays and the numbers that tend to change become
 * libgpud's arguments, so that the text stays the same from call to call. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "client/python/extension/extension.h"

/* A zeroed one writes plain JSON. The objects are borrowed. */
struct encoder {
	struct bytes text;
	struct bytes args; /* struct gpud_arg */
	struct arena arena;
	unsigned depth;

	/* For a job. */
	PyObject *session;
	PyObject *held; /* a list of what has to live until the job is done */
	PyObject
	        *outputs; /* by buffer: the object that gets it, or None if that is not known yet */
	PyObject *kept;   /* by buffer: each new Kept */
	bool reply_has_more; /* a file or a kept buffer, which is not among `outputs` */
	bool is_slow;        /* a buffer needed the session's help */
};

/* These return false with an exception. */
bool encode_plain(struct encoder *encoder, PyObject *value);
bool encode_job(struct encoder *encoder, PyObject *job);
void encoder_free(struct encoder *encoder);
