#include "client/gpuctl/show.h"

#include "base/utf8.h"
#include "protocol/rpc_error.h"

enum { MAX_COLUMNS = 32, COLUMN_GAP = 2 };

static void append_printable(struct bytes *out, const char *keep, const char *format,
                             va_list arguments) PRINTF_LIKE(3, 0);

static void append_printable(struct bytes *out, const char *keep, const char *format,
                             va_list arguments)
{
	struct bytes raw = {0};

	bytes_vprintf(&raw, format, arguments);
	utf8_append_printable(out, raw.data, keep);
	bytes_free(&raw);
}

void show(FILE *stream, const char *format, ...)
{
	struct bytes text = {0};
	va_list arguments;

	va_start(arguments, format);
	append_printable(&text, "\n\t", format, arguments);
	va_end(arguments);
	/* Keeps the two streams in order where they lead to one place. */
	if (stream == stderr)
		fflush(stdout);
	fputs(bytes_string(&text), stream);
	bytes_free(&text);
}

void show_block(FILE *stream, const char *text)
{
	while (text && *text) {
		size_t length = strcspn(text, "\n");

		show(stream, "%.*s\n", (int)length - (length && text[length - 1] == '\r'), text);
		text += length + (text[length] == '\n');
	}
}

void show_json(const cJSON *value)
{
	struct bytes line = {0};

	json_print(&line, value);
	puts(line.data);
	bytes_free(&line);
}

static struct amount format_amount(double value, double step, const char *const *units)
{
	struct amount amount;
	size_t unit = 0;

	for (; value >= 1000 && units[unit + 1]; unit++)
		value /= step;
	snprintf(amount.text, sizeof(amount.text), "%.*g %s", value < 999 ? 3 : 6, value,
	         units[unit]);
	return amount;
}

struct amount format_bytes(double bytes)
{
	return format_amount(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

struct amount format_duration(double microseconds)
{
	return format_amount(microseconds, 1000, (const char *[]){"us", "ms", "s", NULL});
}

static int show_error(const struct options *options, const char *subject, const cJSON *error)
{
	const cJSON *data = json_get(error, "data");
	enum error_kind kind = rpc_error_kind(error);

	if (options->values[OPTION_JSON]) {
		cJSON *wrapper = cJSON_CreateObject();

		cJSON_AddItemReferenceToObject(wrapper, "error", (cJSON *)error);
		show_json(wrapper);
		cJSON_Delete(wrapper);
	} else {
		show_block(stdout, json_get_string(data, "printed"));
		show_block(stderr, json_get_string(data, "log"));
		show(stderr, "gpuctl: %s%s%s: %s\n", subject ? subject : "", subject ? ": " : "",
		     error_kind_name(kind), json_text(error, "message"));
	}
	return error_exit_status(kind);
}

int show_reply(const struct options *options, const char *subject, const cJSON *reply,
               void (*show_result)(const cJSON *result))
{
	const cJSON *result = json_get(reply, "result");

	if (!result)
		return show_error(options, subject, json_get(reply, "error"));
	(options->values[OPTION_JSON] ? show_json : show_result)(result);
	return 0;
}

int show_own_error(const struct options *options, const char *subject, const struct error *err)
{
	cJSON *reply = rpc_error_reply(err);
	int status = show_error(options, subject, json_get(reply, "error"));

	cJSON_Delete(reply);
	return status;
}

void table_cell(struct table *table, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	append_printable(&table->cells, "", format, arguments);
	va_end(arguments);
	bytes_append_string(&table->cells, "\t");
}

void table_end_row(struct table *table)
{
	table->cells.data[table->cells.size - 1] = '\n';
}

void table_row(struct table *table, const char *cells)
{
	bytes_printf(&table->cells, "%s\n", cells);
}

void table_show(struct table *table)
{
	int widths[MAX_COLUMNS] = {0};

	for (int printing = 0; printing < 2; printing++) {
		size_t column = 0;

		for (const char *cell = bytes_string(&table->cells); *cell;) {
			int length = (int)strcspn(cell, "\t\n");
			bool is_last = cell[length] == '\n';

			if (!is_last)
				widths[column] = MAX(widths[column], length + COLUMN_GAP);
			if (printing)
				printf("%-*.*s%s", is_last ? 0 : widths[column], length, cell,
				       is_last ? "\n" : "");
			column = is_last ? 0 : MIN(column + 1, MAX_COLUMNS - 1);
			cell += length + 1;
		}
	}
	bytes_free(&table->cells);
}
