/* cJSON's own printer changes one double in six, and passes on bytes that are not UTF-8. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/utf8.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

static void print_escape(struct bytes *out, uint32_t point)
{
	static const char *const short_forms[] = {
	        ['\n'] = "\\n", ['\r'] = "\\r", ['\t'] = "\\t", ['"'] = "\\\"", ['\\'] = "\\\\",
	};

	if (point < ARRAY_LENGTH(short_forms) && short_forms[point])
		bytes_append_string(out, short_forms[point]);
	else
		/* json_parse() refuses \u0000, so a NUL is replaced too. */
		bytes_printf(out, "\\u%04x", point ? point : REPLACEMENT_CHARACTER);
}

static bool is_plain_ascii(unsigned char byte)
{
	return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Headers come by the megabyte, so this looks at 16 bytes at a time. */
size_t json_count_plain(const char *text, const char *end)
{
	const char *at = text;

	for (; end - at >= 16; at += 16) {
		unsigned char bytes __attribute__((vector_size(16)));
		uint64_t halves[2];

		memcpy(&bytes, at, sizeof(bytes));
		bytes = (typeof(bytes))((bytes < ' ') | (bytes >= 0x7f) | (bytes == '"') |
		                        (bytes == '\\'));
		memcpy(halves, &bytes, sizeof(halves));
		if (halves[0] | halves[1])
			break;
	}
	while (at < end && is_plain_ascii(*at))
		at++;
	return (size_t)(at - text);
}

/* The length of what can stand as it is at `text`: some ASCII, one other character, or nothing. */
static size_t plain_length(const char *text, const char *end)
{
	if ((unsigned char)*text < 0x80)
		return json_count_plain(text, end);

	size_t length = utf8_length(text, end);
	return length && !utf8_is_control(utf8_decode(text, length)) ? length : 0;
}

void json_print_text(struct bytes *out, const char *text, size_t length)
{
	const char *end = text + length;
	const char *plain = text;

	bytes_append(out, "\"", 1);
	while (text < end) {
		size_t width = plain_length(text, end);

		text += width;
		if (width)
			continue;
		bytes_append(out, plain, (size_t)(text - plain));
		width = utf8_length(text, end);
		print_escape(out, width ? utf8_decode(text, width) : REPLACEMENT_CHARACTER);
		plain = text += MAX(width, 1);
	}
	bytes_append(out, plain, (size_t)(text - plain));
	bytes_append(out, "\"", 1);
}

void json_print_string(struct bytes *out, const char *string)
{
	json_print_text(out, string, strlen(string));
}

void json_print_unsigned(struct bytes *out, uint64_t value)
{
	char digits[20];
	char *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	bytes_append(out, first, (size_t)(digits + sizeof(digits) - first));
}

void json_print_integer(struct bytes *out, bool negative, uint64_t magnitude)
{
	bool quoted = magnitude >= FIRST_INEXACT_INTEGER;

	bytes_append(out, "\"", quoted);
	bytes_append(out, "-", negative);
	json_print_unsigned(out, magnitude);
	bytes_append(out, "\"", quoted);
}

/* Readers parse a double and then narrow it, so that is the trip which the digits must survive. */
static void print_digits(struct bytes *out, double value, bool is_single)
{
	char text[32];

	for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		double read = strtod(text, NULL);
		if ((is_single ? (float)read : read) == value)
			break;
	}
	bytes_append_string(out, text);
	if (!strpbrk(text, ".e"))
		bytes_append_string(out, ".0");
}

void json_print_real(struct bytes *out, double value, bool is_single)
{
	if (isnan(value)) {
		bytes_append_string(out, "\"NaN\"");
	} else if (isinf(value)) {
		bytes_append_string(out, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
	} else if (value == trunc(value) && fabs(value) < 1e15) {
		json_print_integer(out, signbit(value), (uint64_t)fabs(value));
		bytes_append_string(out, ".0");
	} else {
		print_digits(out, value, is_single);
	}
}

static void print_number(struct bytes *out, const cJSON *number)
{
	double value = number->valuedouble;

	if (number->valuestring && isfinite(value)) {
		bytes_append_string(out, number->valuestring);
	} else if (value == trunc(value) && fabs(value) < (double)FIRST_INEXACT_INTEGER) {
		if (signbit(value))
			bytes_append(out, "-", 1);
		json_print_unsigned(out, (uint64_t)fabs(value));
		/* Many parsers read -0 as the integer, and lose its sign. */
		if (signbit(value) && value == 0)
			bytes_append_string(out, ".0");
	} else {
		json_print_real(out, value, false);
	}
}

static void print_members(struct bytes *out, const cJSON *container)
{
	bool is_object = cJSON_IsObject(container);

	bytes_append(out, is_object ? "{" : "[", 1);
	for (const cJSON *member = container->child; member; member = member->next) {
		if (member != container->child)
			bytes_append(out, ",", 1);
		if (is_object) {
			json_print_string(out, member->string);
			bytes_append(out, ":", 1);
		}
		json_print(out, member);
	}
	bytes_append(out, is_object ? "}" : "]", 1);
}

void json_print(struct bytes *out, const cJSON *value)
{
	if (cJSON_IsString(value))
		json_print_string(out, value->valuestring);
	else if (cJSON_IsNumber(value))
		print_number(out, value);
	else if (cJSON_IsObject(value) || cJSON_IsArray(value))
		print_members(out, value);
	else if (cJSON_IsRaw(value))
		bytes_append_string(out, value->valuestring);
	else if (cJSON_IsBool(value))
		bytes_append_string(out, cJSON_IsTrue(value) ? "true" : "false");
	else
		bytes_append_string(out, "null");
}
