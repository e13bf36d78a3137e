#include "client/gpuctl/result.h"

#include <stdlib.h>

#include "client/gpuctl/show.h"

/* Longer data is shown by its two ends. */
enum { MAX_SHOWN = 1000, SHOWN_AT_EACH_END = 8 };

static void append_number(struct bytes *out, const cJSON *number)
{
	if (cJSON_IsString(number))
		bytes_append_string(out, number->valuestring);
	else
		json_print(out, number);
}

/* A complex number is shown as Python reads it, such as 1.5-2.0j. */
static void append_element(struct bytes *out, const cJSON *element)
{
	const cJSON *real = json_get(element, "re");
	const cJSON *imaginary = json_get(element, "im");
	struct bytes text = {0};

	if (!real || !imaginary) {
		append_number(out, element);
		return;
	}
	append_number(out, real);
	append_number(&text, imaginary);
	bytes_printf(out, "%s%sj", *bytes_string(&text) == '-' ? "" : "+", bytes_string(&text));
	bytes_free(&text);
}

static void append_list(struct bytes *out, const cJSON *list)
{
	int count = cJSON_GetArraySize(list);
	int index = 0;
	const cJSON *element;

	bytes_append_string(out, "[");
	cJSON_ArrayForEach (element, list) {
		bool is_shown = count <= MAX_SHOWN || index < SHOWN_AT_EACH_END ||
		                index >= count - SHOWN_AT_EACH_END;

		if (is_shown) {
			bytes_append_string(out, index ? ", " : "");
			append_element(out, element);
		} else if (index == SHOWN_AT_EACH_END) {
			bytes_printf(out, ", ... %d more, which --json shows ...",
			             count - 2 * SHOWN_AT_EACH_END);
		}
		index++;
	}
	bytes_append_string(out, "]");
}

static void show_buffer(const cJSON *buffer)
{
	struct bytes line = {0};

	bytes_printf(&line, "%s: %s", buffer->string, json_text(buffer, "dtype"));
	append_list(&line, json_get(buffer, "shape"));
	if (json_get(buffer, "data")) {
		bytes_append_string(&line, " = ");
		append_list(&line, json_get(buffer, "data"));
	} else if (json_get(buffer, "base64")) {
		bytes_printf(&line, " = base64 %s", json_text(buffer, "base64"));
	} else if (json_get(buffer, "file")) {
		bytes_printf(&line, " in %s", json_text(buffer, "file"));
	}
	if (json_get(buffer, "keep"))
		bytes_printf(&line, ", kept as %s", json_text(buffer, "keep"));
	show(stdout, "%s\n", line.data);
	bytes_free(&line);
}

static void show_steps(const cJSON *steps, const char *parent)
{
	const cJSON *step;
	int index = 0;

	cJSON_ArrayForEach (step, steps) {
		const cJSON *time = json_get(step, "time_us");
		char *path = string_format("%s%ssteps[%d]", parent, *parent ? "." : "", index++);

		if (time)
			show(stdout, "%s: median %s, min %s, max %s\n", path,
			     format_duration(json_get_number(time, "median")).text,
			     format_duration(json_get_number(time, "min")).text,
			     format_duration(json_get_number(time, "max")).text);
		if (json_get(step, "max_error"))
			show(stdout, "%s: passed; the largest error is %g (rtol %g, atol %g)\n",
			     path, json_get_number(step, "max_error"),
			     json_get_number(step, "rtol"), json_get_number(step, "atol"));
		show_steps(json_get(step, "steps"), path);
		free(path);
	}
}

void show_job_result(const cJSON *result)
{
	const cJSON *device = json_get(result, "device");
	const cJSON *phases = json_get(result, "phases_us");
	const cJSON *buffer;

	show_block(stderr, json_get_string(result, "log"));
	show_block(stdout, json_get_string(result, "printed"));
	cJSON_ArrayForEach (buffer, json_get(result, "buffers"))
		show_buffer(buffer);
	show_steps(json_get(result, "steps"), "");
	show(stdout, "job %.0f on %s (%s): compile %s, queue %s, run %s\n",
	     json_get_number(result, "job"), json_text(device, "name"), json_text(device, "api"),
	     format_duration(json_get_number(phases, "compile")).text,
	     format_duration(json_get_number(phases, "queue")).text,
	     format_duration(json_get_number(phases, "run")).text);
}
