/* Makes text of what shaders print. A shader can write anything into the records, so nothing in
 * them is taken on trust. A value is printed as what it is, even if the format says otherwise. */
#include "daemon/ipc/printed.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/runner/vulkan/context.h"

/* What is left to read of a record. */
struct record {
	const char *argument; /* the next one's description; empty after the last */
	const uint32_t *value;
	const uint32_t *end;
};

/* One % of a format. */
struct conversion {
	char start[16]; /* the % with its flags, width and precision */
	char letter;
	bool may_end_in_l; /* "%ul" is an older way to write "%lu" */
};

static const char *skip_digits(const char *at)
{
	return at + MIN(strspn(at, "0123456789"), 3);
}

/* Returns its end, or NULL if it is none that prints a value. Vectors are "%v3f" or "%.2v3f". */
static const char *read_conversion(const char *start, struct conversion *conversion)
{
	const char *at = skip_digits(start + 1 + MIN(strspn(start + 1, "-+ #0"), 5));

	if (*at == '.')
		at = skip_digits(at + 1);
	snprintf(conversion->start, sizeof(conversion->start), "%.*s", (int)(at - start), start);
	if (*at == 'v')
		at = skip_digits(at + 1);
	at += strspn(at, "lh");
	conversion->letter = *at;
	conversion->may_end_in_l = *at == 'u' && at[-1] != 'l';
	return *at && strchr("diuoxXcaAeEfFgGps", *at) ? at + 1 : NULL;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static void print_as(struct bytes *out, const struct conversion *conversion, const char *size,
                     int letter, ...)
{
	char format[sizeof(conversion->start) + 4];
	va_list value;

	snprintf(format, sizeof(format), "%s%s%c", conversion->start, size, letter);
	va_start(value, letter);
	bytes_vprintf(out, format, value);
	va_end(value);
}
#pragma GCC diagnostic pop

static bool is_for_reals(const struct conversion *conversion)
{
	return strchr("aAeEfFgG", conversion->letter);
}

static void print_real(struct bytes *out, const struct conversion *conversion, double real)
{
	print_as(out, conversion, "", is_for_reals(conversion) ? conversion->letter : 'g', real);
}

static void print_integer(struct bytes *out, const struct conversion *conversion,
                          enum printed_type type, unsigned long long bits)
{
	bool is_signed = tolower(type) == PRINTED_SIGNED;
	long long number = type == PRINTED_SIGNED ? (int32_t)bits : (long long)bits;
	char letter = conversion->letter;

	if (is_for_reals(conversion))
		print_real(out, conversion, is_signed ? (double)number : (double)bits);
	else if (letter == 'c')
		print_as(out, conversion, "", letter, (int)bits);
	else if (letter == 'p')
		bytes_printf(out, "0x%llx", bits);
	else if (strchr("uoxX", letter))
		print_as(out, conversion, "ll", letter, bits);
	else if (is_signed)
		print_as(out, conversion, "ll", 'd', number);
	else
		print_as(out, conversion, "ll", 'u', bits);
}

static void print_component(struct bytes *out, const struct conversion *conversion,
                            enum printed_type type, struct record *record)
{
	union {
		uint64_t bits;
		float single;
		double real;
	} value = {0};
	size_t n_words = MIN(isupper(type) ? 2 : 1, record->end - record->value);

	memcpy(&value, record->value, n_words * sizeof(*record->value));
	record->value += n_words;
	if (tolower(type) == PRINTED_FLOAT)
		print_real(out, conversion, type == PRINTED_FLOAT ? value.single : value.real);
	else
		print_integer(out, conversion, type, value.bits);
}

static void print_argument(struct bytes *out, const struct conversion *conversion,
                           struct record *record)
{
	const char *argument = record->argument;
	enum printed_type type = (unsigned char)*argument;

	record->argument += strlen(argument) + 1;
	if (type == PRINTED_STRING) {
		print_as(out, conversion, "", 's', argument + 1);
		return;
	}
	for (int i = 0; i < argument[1] - '0'; i++) {
		bytes_append_string(out, i ? ", " : "");
		print_component(out, conversion, type, record);
	}
}

static void print_format(struct bytes *out, const char *format, struct record *record)
{
	while (*format) {
		struct conversion conversion;
		const char *end = *format == '%' && *record->argument
		                          ? read_conversion(format, &conversion)
		                          : NULL;

		if (!end) {
			bytes_append(out, format, 1);
			format += strncmp(format, "%%", 2) != 0 ? 1 : 2;
			continue;
		}
		format = end +
		         (conversion.may_end_in_l && *end == 'l' && isupper(*record->argument));
		print_argument(out, &conversion, record);
	}
}

/* Each call is a message of its own, and shaders seldom end theirs, so it gets a line. */
static void print_record(struct bytes *out, const uint32_t *words, size_t n_words)
{
	size_t size = n_words * sizeof(*words);
	char *format = memcpy(allocate(size + 2), words, size); /* so its strings end */
	struct record record = {format + strlen(format) + 1, .end = words + n_words};
	const char *end = record.argument;
	size_t before = out->size;

	while (*end)
		end += strlen(end) + 1;
	record.value = words + MIN((size_t)(end - format) / sizeof(*words) + 1, n_words);
	print_format(out, format, &record);
	if (out->size == before || out->data[out->size - 1] != '\n')
		bytes_append_string(out, "\n");
	free(format);
}

static void print_records(struct bytes *out, const struct printed_records *records)
{
	const uint32_t *words = records->words;
	const uint32_t *end = words + MIN(records->n_words, PRINTED_WORDS);
	size_t start = out->size;
	uint32_t n_calls = 0;

	for (; words < end && *words && *words <= end - words && n_calls < MAX_PRINTF_CALLS &&
	       out->size - start <= MAX_PRINTED_BYTES;
	     words += *words, n_calls++)
		print_record(out, words + 1, *words - 1);
	if (out->size - start > MAX_PRINTED_BYTES) {
		out->size = start + MAX_PRINTED_BYTES;
		bytes_printf(out, "\n[the output is cut: only %zu bytes of it are shown]\n",
		             out->size - start);
	} else if (n_calls < records->n_calls) {
		bytes_printf(out, "[the output is cut after %u calls of printf]\n", n_calls);
	}
}

bool vulkan_catch_printed(struct vulkan_context *vulkan, struct error *err)
{
	if (vulkan->printed)
		return true;
	vulkan->printed =
	        vulkan_allocate(&vulkan->base, MEMORY_HOST, sizeof(struct printed_records), err);
	if (vulkan->printed)
		memset(vulkan->printed->host, 0, sizeof(struct printed_records));
	return vulkan->printed;
}

/* If the wait fails, so does the next command. What was printed before a crash is still shown. */
void vulkan_take_printed(struct context *context, struct bytes *printed)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct error ignored;

	if (!vulkan->printed)
		return;
	if (vulkan->passed_serial < vulkan->printed_serial)
		batches_finish(vulkan, &ignored);

	struct printed_records *records = vulkan->printed->host;
	print_records(printed, records);
	memset(records->words, 0, MIN(records->n_words, PRINTED_WORDS) * sizeof(*records->words));
	records->n_calls = records->n_words = 0;
}
