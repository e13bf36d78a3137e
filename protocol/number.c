#include "protocol/number.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Elements are little-endian, so an integer's low bytes come first. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "gpud needs a little-endian machine");

/* Takes digits with an optional sign, and optional zeros after a point. */
static bool parse_integer(const char *text, struct number *number)
{
	const char *digits = text + (*text == '-');
	char *end;

	if (*digits < '0' || *digits > '9')
		return false;
	errno = 0;
	uint64_t magnitude = strtoull(digits, &end, 10);
	if (*end == '.')
		end += 1 + strspn(end + 1, "0");
	if (errno || *end)
		return false;
	*number = (struct number){NUMBER_INTEGER, digits != text, magnitude, strtod(text, NULL)};
	return true;
}

static bool parse_string(const char *text, struct number *number, struct error *err)
{
	if (parse_integer(text, number))
		return true;
	if (strcmp(text, "NaN") != 0 && strcmp(text + (*text == '-'), "Infinity") != 0)
		return error_set(err, ERR_INVALID,
		                 "\"%.40s\" is not a number; only integers of up to 64 bits, "
		                 "\"NaN\", \"Infinity\" and \"-Infinity\" can be strings",
		                 text);
	*number = (struct number){.kind = NUMBER_REAL, .real = strtod(text, NULL)};
	return true;
}

static struct number from_literal(double real, const char *literal)
{
	struct number number = {.kind = NUMBER_REAL, .real = real};

	if (literal && (parse_integer(literal, &number) || strlen(literal) > DBL_DIG || real == 0))
		return number;
	if (real == trunc(real) && fabs(real) < (double)FIRST_INEXACT_INTEGER)
		return (struct number){NUMBER_INTEGER, real < 0, (uint64_t)fabs(real), real};
	return number;
}

struct number number_from_double(double real)
{
	return from_literal(real, NULL);
}

struct number number_from_integer(bool negative, uint64_t magnitude)
{
	return (struct number){NUMBER_INTEGER, negative, magnitude,
	                       negative ? -(double)magnitude : (double)magnitude};
}

bool number_from_json(const cJSON *value, struct number *number, struct error *err)
{
	if (cJSON_IsNumber(value)) {
		*number = from_literal(value->valuedouble, value->valuestring);
		return true;
	}
	if (cJSON_IsBool(value)) {
		bool truth = cJSON_IsTrue(value);

		*number = (struct number){NUMBER_BOOL, false, truth, truth};
		return true;
	}
	if (cJSON_IsString(value))
		return parse_string(value->valuestring, number, err);
	return error_set(err, ERR_INVALID, "expected a number");
}

bool number_is_within(const struct number *number, uint64_t lowest, uint64_t highest,
                      struct error *err)
{
	if (number->kind == NUMBER_INTEGER && number->real >= 0 && number->magnitude >= lowest &&
	    number->magnitude <= highest)
		return true;
	if (highest >= FIRST_INEXACT_INTEGER)
		return error_set(err, ERR_INVALID, "expected a whole number, %" PRIu64 " or more",
		                 lowest);
	return error_set(err, ERR_INVALID, "expected a whole number from %" PRIu64 " to %" PRIu64,
	                 lowest, highest);
}

/* The floats that C lacks. Magnitudes above that of the largest finite value are an infinity and
 * NaNs, or only a NaN. */
static const struct narrow_float {
	int fraction_bits, bias;
	unsigned sign, largest, nan;
} narrow_floats[DTYPE_COUNT] = {
        [DTYPE_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7e00},
        [DTYPE_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7fc0},
        [DTYPE_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f},
        [DTYPE_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7e},
};

static uint16_t narrow_from_double(const struct narrow_float *format, double value)
{
	int bits = format->fraction_bits;
	unsigned overflow = format->largest + 1;
	unsigned sign = signbit(value) ? format->sign : 0;

	if (isnan(value))
		return format->nan;
	if (value == 0 || isinf(value))
		return sign | (value == 0 ? 0 : overflow);

	int exponent = MAX(ilogb(value), 1 - format->bias);
	/* The mantissa's leading 1, and any carry from rounding, add into the exponent. */
	unsigned rounded = ((unsigned)(exponent + format->bias - 1) << bits) +
	                   (unsigned)nearbyint(ldexp(fabs(value), bits - exponent));
	return sign | MIN(rounded, overflow);
}

static double narrow_to_double(const struct narrow_float *format, uint16_t element)
{
	int bits = format->fraction_bits;
	int exponent = (int)(element & ~format->sign) >> bits;
	int mantissa = element & ((1 << bits) - 1);
	double magnitude = mantissa ? NAN : INFINITY;

	if ((element & ~format->sign) <= format->largest)
		magnitude = ldexp(mantissa + (exponent ? 1 << bits : 0),
		                  MAX(exponent, 1) - format->bias - bits);
	return element & format->sign ? -magnitude : magnitude;
}

static bool store_float(double value, enum dtype dtype, void *element, struct error *err)
{
	if (dtype_part(dtype) == DTYPE_FLOAT64) {
		memcpy(element, &value, sizeof(value));
	} else if (dtype_part(dtype) == DTYPE_FLOAT32) {
		memcpy(element, &(float){(float)value}, sizeof(float));
	} else {
		/* ml_dtypes and PyTorch round to float32 on the way to 8 bits. */
		uint16_t bits = narrow_from_double(&narrow_floats[dtype],
		                                   dtype_is_float8(dtype) ? (float)value : value);

		memcpy(element, &bits, dtype_size(dtype));
	}

	double stored = number_load(dtype, element);
	if (isfinite(value) && !isfinite(stored))
		return error_set(err, ERR_INVALID, "%g is too large for %s", value,
		                 dtype_names[dtype]);
	return !isinf(value) || isinf(stored) ||
	       error_set(err, ERR_INVALID, "%s has no infinity", dtype_names[dtype]);
}

static bool store_integer(const struct number *number, enum dtype dtype, void *element,
                          struct error *err)
{
	bool is_signed = dtype_class(dtype) == DTYPE_CLASS_SIGNED;
	size_t bits = dtype == DTYPE_BOOL ? 1 : 8 * dtype_size(dtype) - is_signed;
	uint64_t highest = UINT64_MAX >> (64 - bits);
	uint64_t lowest = is_signed ? highest + 1 : 0;
	const char *name = dtype_names[dtype];

	if (number->kind == NUMBER_REAL && isfinite(number->real) &&
	    number->real == trunc(number->real))
		return error_set(err, ERR_INVALID,
		                 "a number near %g may have been rounded, so %s cannot take it; "
		                 "write out every digit of an integer in its range",
		                 number->real, name);
	if (number->kind == NUMBER_REAL)
		return error_set(err, ERR_INVALID,
		                 "%.15g is not a whole number, so %s cannot hold it", number->real,
		                 name);
	if (number->magnitude > (number->negative ? lowest : highest))
		return error_set(err, ERR_INVALID,
		                 "%s%" PRIu64 " is outside the range of %s, %s%" PRIu64
		                 " to %" PRIu64,
		                 number->negative ? "-" : "", number->magnitude, name,
		                 is_signed ? "-" : "", lowest, highest);

	uint64_t twos_complement = number->negative ? -number->magnitude : number->magnitude;
	memcpy(element, &twos_complement, dtype_size(dtype));
	return true;
}

bool number_store(const struct number *number, enum dtype dtype, void *element, struct error *err)
{
	if (dtype_is_integer(dtype))
		return store_integer(number, dtype, element, err);
	return store_float(number->real, dtype, element, err);
}

static uint64_t load_magnitude(enum dtype dtype, const void *element, bool *negative)
{
	size_t size = dtype_size(dtype);

	*negative =
	        dtype_class(dtype) == DTYPE_CLASS_SIGNED && ((const int8_t *)element)[size - 1] < 0;
	uint64_t extended = *negative ? UINT64_MAX : 0;
	memcpy(&extended, element, size);
	return *negative ? -extended : extended;
}

double number_load(enum dtype dtype, const void *element)
{
	union {
		double full;
		float single;
		uint16_t narrow;
	} value = {0};
	enum dtype part = dtype_part(dtype);
	bool negative;

	if (dtype_is_integer(dtype)) {
		double magnitude = (double)load_magnitude(dtype, element, &negative);

		return negative ? -magnitude : magnitude;
	}
	memcpy(&value, element, dtype_size(part));
	if (part == DTYPE_FLOAT64)
		return value.full;
	return part == DTYPE_FLOAT32 ? value.single
	                             : narrow_to_double(&narrow_floats[part], value.narrow);
}

void number_print(struct bytes *out, enum dtype dtype, const void *element)
{
	bool negative;

	if (dtype == DTYPE_BOOL) {
		bytes_append_string(out, *(const char *)element ? "true" : "false");
	} else if (dtype_class(dtype) == DTYPE_CLASS_FLOAT) {
		json_print_real(out, number_load(dtype, element), dtype == DTYPE_FLOAT32);
	} else if (dtype_class(dtype) == DTYPE_CLASS_COMPLEX) {
		bytes_append_string(out, "{\"re\":");
		number_print(out, dtype_part(dtype), element);
		bytes_append_string(out, ",\"im\":");
		number_print(out, dtype_part(dtype), (const char *)element + dtype_size(dtype) / 2);
		bytes_append_string(out, "}");
	} else {
		uint64_t magnitude = load_magnitude(dtype, element, &negative);

		json_print_integer(out, negative, magnitude);
	}
}
