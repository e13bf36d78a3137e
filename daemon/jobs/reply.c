#include "daemon/jobs/reply.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/json.h"
#include "daemon/jobs/blame.h"
#include "daemon/jobs/effects.h"

/* `lead` is the punctuation and the key that come before the value. */
static void print_number(struct bytes *out, const char *lead, uint64_t value)
{
	bytes_append_string(out, lead);
	json_print_unsigned(out, value);
}

static void print_real(struct bytes *out, const char *lead, double value)
{
	bytes_append_string(out, lead);
	number_print(out, DTYPE_FLOAT64, &value);
}

static void print_string(struct bytes *out, const char *lead, const char *value)
{
	bytes_append_string(out, lead);
	json_print_string(out, value);
}

static void print_device(struct bytes *out, const struct run *run)
{
	print_string(out, ",\"device\":{\"uuid\":", run->device->uuid);
	print_string(out, ",\"name\":", run->device->views[run->api].name);
	print_string(out, ",\"api\":", api_names[run->api]);
	bytes_append_string(out, "}");
}

static void print_elements(struct bytes *out, const struct buffer_spec *buffer, const char *data)
{
	size_t element_size = dtype_size(buffer->dtype);

	bytes_append_string(out, ",\"data\":[");
	for (size_t at = 0; at < buffer->size; at += element_size) {
		bytes_append(out, ",", at > 0);
		number_print(out, buffer->dtype, data + at);
	}
	bytes_append_string(out, "]");
}

/* With no `data`, that goes some other way. */
static void print_buffer(struct bytes *out, const struct buffer_spec *buffer, const char *data)
{
	print_string(out, ":{\"dtype\":", dtype_names[buffer->dtype]);
	bytes_append_string(out, ",\"shape\":[");
	for (size_t i = 0; i < buffer->shape.rank; i++)
		print_number(out, i ? "," : "", buffer->shape.sides[i]);
	bytes_append_string(out, "]");
	if (buffer->output == OUTPUT_DATA && data) {
		print_elements(out, buffer, data);
	} else if (buffer->output == OUTPUT_BASE64 && data) {
		bytes_append_string(out, ",\"base64\":\"");
		base64_encode(out, (struct span){data, buffer->size});
		bytes_append_string(out, "\"");
	} else if (buffer->output == OUTPUT_REGION || buffer->output == OUTPUT_KEPT) {
		print_string(out, buffer->output == OUTPUT_KEPT ? ",\"kept\":" : ",\"region\":",
		             buffer->to.name);
		print_number(out, ",\"byte_offset\":", buffer->to.offset);
	}
	if (buffer->keep.name)
		print_string(out, ",\"keep\":", buffer->keep.name);
	bytes_append_string(out, "}");
}

static void print_buffers(struct bytes *out, const struct run *run)
{
	const char *data = run->outcome->outputs.data;
	const char *separator = "";

	bytes_append_string(out, ",\"buffers\":{");
	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		if (buffer->output == OUTPUT_NONE && !buffer->keep.name)
			continue;
		print_string(out, separator, buffer->name);
		print_buffer(out, buffer, run->call->is_framed ? NULL : data);
		data += output_is_inline(buffer->output) ? buffer->size : 0;
		separator = ",";
	}
	bytes_append_string(out, "}");
}

static void print_microseconds(struct bytes *out, const char *lead, uint64_t ns)
{
	bytes_printf(out, "%s%" PRIu64 ".%03u", lead, ns / NS_PER_US, (unsigned)(ns % NS_PER_US));
}

/* A step's members each end with a comma, and the last one is taken back. */
static void print_time(struct bytes *out, const struct run *run, const struct step_spec *step)
{
	const struct step_time *time =
	        outcome_find_step(run->outcome->times, sizeof(*time), step->number);

	if (!time)
		return;
	print_microseconds(out, "\"time_us\":{\"min\":", time->min_ns);
	print_microseconds(out, ",\"median\":", time->median_ns);
	print_microseconds(out, ",\"max\":", time->max_ns);
	bytes_append_string(out, "},");
}

static void print_error_and_tolerance(struct bytes *out, double max_error, double rtol, double atol)
{
	print_real(out, "\"max_error\":", max_error);
	print_real(out, ",\"rtol\":", rtol);
	print_real(out, ",\"atol\":", atol);
}

static void print_pass(struct bytes *out, const struct run *run, const struct step_spec *step)
{
	const struct step_pass *pass =
	        outcome_find_step(run->outcome->passes, sizeof(*pass), step->number);

	if (!pass)
		return;
	print_error_and_tolerance(out, pass->max_error, step->op.rtol, pass->atol);
	bytes_append_string(out, ",");
}

static void print_levels(struct bytes *out, struct shape image)
{
	bytes_append_string(out, "\"levels\":[");
	for (struct mip_level level = mip_first(image); mip_next(&level, image);) {
		print_number(out, level.offset ? ",{\"offset\":" : "{\"offset\":", level.offset);
		print_number(out, ",\"shape\":[", level.height);
		print_number(out, ",", level.width);
		if (image.rank > 2)
			print_number(out, ",", level.channels);
		bytes_append_string(out, "]}");
	}
	bytes_append_string(out, "],");
}

static void print_steps(struct bytes *out, const struct run *run, const struct step_list *list)
{
	bytes_append_string(out, "\"steps\":[");
	for (size_t i = 0; i < list->count; i++) {
		const struct step_spec *step = &list->steps[i];

		bytes_append_string(out, i ? ",{" : "{");
		if (step->timing.runs)
			print_time(out, run, step);
		if (step->kind == STEP_OP && step->op.op == OP_MIPMAP)
			print_levels(out, run->spec->buffers[step->op.args[0]].shape);
		if (step->kind == STEP_OP && step->op.op == OP_COMPARE)
			print_pass(out, run, step);
		if (step->kind == STEP_LOOP)
			print_steps(out, run, &step->loop.body);
		out->size -= out->data[out->size - 1] == ',';
		bytes_append_string(out, "}");
	}
	bytes_append_string(out, "]");
}

static void print_warnings(struct bytes *out, const struct run *run)
{
	struct bytes log = {0};

	for (size_t i = 0; i < run->prepared->n_programs; i++)
		if (*run->prepared->programs[i].hold.program->program.log)
			bytes_append_string(&log,
			                    run->prepared->programs[i].hold.program->program.log);
	bytes_append_string(&log, warn_of_heap(run));
	print_string(out, ",\"log\":", bytes_string(&log));
	bytes_free(&log);
}

static void print_printed(struct bytes *out, struct span printed)
{
	bytes_append_string(out, ",\"printed\":");
	json_print_text(out, printed.data, printed.size);
}

void reply_print_result(const struct run *run)
{
	struct bytes *out = &run->call->reply;

	call_begin_result(run->call);
	print_number(out, "{\"job\":", run->id);
	print_device(out, run);
	print_buffers(out, run);
	bytes_append_string(out, ",");
	print_steps(out, run, &run->spec->steps);
	print_printed(out, run->outcome->printed);
	print_warnings(out, run);
	print_number(out, ",\"phases_us\":{\"compile\":", run->preparation.compile_ns / NS_PER_US);
	print_number(out, ",\"queue\":", (run->booking.started_at - run->queued_at) / NS_PER_US);
	print_number(out, ",\"run\":", run->outcome->run_ns / NS_PER_US);
	bytes_append_string(out, "}}");
}

void reply_print_export(const struct run *run)
{
	struct bytes *out = &run->call->reply;
	struct export_layout layout;

	memcpy(&layout, run->outcome->outputs.data, sizeof(layout));
	call_begin_result(run->call);
	print_string(out, "{\"device\":", run->device->uuid);
	print_number(out, ",\"bytes\":", layout.bytes);
	print_number(out, ",\"byte_offset\":", layout.offset);
	bytes_printf(out, ",\"readonly\":%s}", run_exported(run)->is_shared ? "true" : "false");
}

/* The comparison that failed, or NULL. */
static const struct op_spec *failed_comparison(const struct run *run, const struct error *err)
{
	const struct step_spec *step = run->outcome && err->kind == ERR_MISMATCH
	                                       ? job_find_step(run->spec, run->outcome->step)
	                                       : NULL;

	return step && step->kind == STEP_OP && step->op.op == OP_COMPARE ? &step->op : NULL;
}

static void print_coordinates(struct bytes *out, struct shape shape, uint64_t index)
{
	bytes_append_string(out, "[");
	for (size_t i = 0; i < shape.rank; i++)
		print_number(out, i ? ", " : "",
		             index / MAX(shape_product(shape, i + 1, shape.rank), 1) %
		                     MAX(shape.sides[i], 1));
	bytes_append_string(out, "]");
}

static void explain_mismatch(const struct run *run, const struct op_spec *op, struct error *err)
{
	const struct verdict *verdict = &run->outcome->verdict;
	const struct buffer_spec *actual = &run->spec->buffers[op->args[0]];
	const struct buffer_spec *expected = &run->spec->buffers[op->args[1]];
	struct bytes text = {0};

	bytes_printf(&text,
	             "%" PRIu64 " of %" PRIu64
	             " elements of \"%s\" differ from \"%s\"; the first, at index %" PRIu64 " ",
	             verdict->count, actual->size / dtype_size(actual->dtype), actual->name,
	             expected->name, verdict->first);
	print_coordinates(&text, actual->shape, verdict->first);
	bytes_append_string(&text, ", is ");
	number_print(&text, actual->dtype, &verdict->actual);
	bytes_append_string(&text, " and should be ");
	number_print(&text, expected->dtype, &verdict->expected);
	snprintf(err->message, sizeof(err->message),
	         "%s; the largest error is %g (rtol %g, atol %g)", text.data, verdict->max_error,
	         op->rtol, verdict->atol);
	bytes_free(&text);
}

static void print_mismatch(struct bytes *out, const struct run *run, const struct op_spec *op)
{
	const struct verdict *verdict = &run->outcome->verdict;

	print_number(out, ",\"count\":", verdict->count);
	print_number(out, ",\"index\":", verdict->first);
	bytes_append_string(out, ",\"actual\":");
	number_print(out, run->spec->buffers[op->args[0]].dtype, &verdict->actual);
	bytes_append_string(out, ",\"expected\":");
	number_print(out, run->spec->buffers[op->args[1]].dtype, &verdict->expected);
	bytes_append_string(out, ",");
	print_error_and_tolerance(out, verdict->max_error, op->rtol, verdict->atol);
}

static void print_finished_steps(struct bytes *out, const struct run *run)
{
	struct step_list finished = {run->spec->steps.steps, 0};

	while (finished.count + 1 < run->spec->steps.count &&
	       finished.steps[finished.count + 1].number <= run->outcome->step)
		finished.count++;
	bytes_append_string(out, ",");
	print_steps(out, run, &finished);
}

static const char *kernel_of(const struct job_spec *spec, const struct step_spec *step)
{
	return step->kind == STEP_LAUNCH ? spec->kernels[step->launch.kernel].name : NULL;
}

/* The error's path may be a buffer's, and then the message has to name the step. */
static void name_culprit(const struct job_spec *spec, const struct step_spec *step,
                         struct error *err)
{
	struct error located;

	job_locate_step(spec, step->number, "", &located);
	if (kernel_of(spec, step))
		error_format_prefix(err, "kernel \"%.64s\": ", kernel_of(spec, step));
	if (strcmp(located.path, err->path) != 0)
		error_format_prefix(err, "%s: ", located.path);
}

static void print_culprit(struct bytes *out, const struct job_spec *spec,
                          const struct step_spec *step)
{
	struct error located;

	job_locate_step(spec, step->number, "", &located);
	print_string(out, ",\"step\":", located.path);
	if (kernel_of(spec, step))
		print_string(out, ",\"kernel\":", kernel_of(spec, step));
}

void reply_print_failure(const struct run *run, const struct error *err)
{
	const struct op_spec *comparison = failed_comparison(run, err);
	const struct outcome *outcome = run->outcome;
	struct bytes *out = &run->call->reply;
	struct error explained = *err;

	if (comparison)
		explain_mismatch(run, comparison, &explained);

	const struct step_spec *culprit = blame(run, &explained);
	if (culprit)
		name_culprit(run->spec, culprit, &explained);
	call_begin_error(run->call, &explained);
	if (culprit)
		print_culprit(out, run->spec, culprit);
	print_number(out, ",\"job\":", run->id);
	if (run->device)
		print_device(out, run);
	effects_print(run, out);
	if (*run->log)
		print_string(out, ",\"log\":", run->log);
	if (!outcome)
		return;
	if (!*run->log)
		print_warnings(out, run);
	if (comparison)
		print_mismatch(out, run, comparison);
	if (outcome->step < run->spec->n_steps && !outcome->fatal)
		print_finished_steps(out, run);
	if (outcome->printed.size)
		print_printed(out, outcome->printed);
}
