#include "client/lib/formats/cell.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define MINUS_SIGN "\xe2\x88\x92"

/* The longest has room for any double written out in full. */
enum { MAX_CELL_BYTES = 1100, MAX_EXPONENT = 100000 };

/* Digits times a power of ten. */
struct decimal {
	uint64_t digits;
	int exponent;
	bool is_cut; /* a digit other than 0 did not fit */
};

/* Those that are exact, and the last that is so as a double. */
enum { MAX_DOUBLE_POWER = 22 };
static const long double powers[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                     1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                     1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                     1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

static bool spells(struct span text, const char *word)
{
	return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

static bool parse_word(struct span text, bool negative, struct cell *cell)
{
	if (spells(text, "nan"))
		cell->number = number_from_double(NAN);
	else if (spells(text, "inf") || spells(text, "infinity"))
		cell->number = number_from_double(negative ? -INFINITY : INFINITY);
	else if (!negative && (spells(text, "true") || spells(text, "false")))
		cell->number = number_from_integer(false, spells(text, "true"));
	else
		return false;
	return true;
}

static const char *take_digits(const char *at, const char *end, bool is_fraction,
                               struct decimal *decimal)
{
	struct decimal taken = *decimal;

	for (; at < end && is_digit(*at); at++) {
		unsigned digit = (unsigned)(*at - '0');

		if (taken.digits < UINT64_MAX / 10 ||
		    (taken.digits == UINT64_MAX / 10 && digit <= UINT64_MAX % 10)) {
			taken.digits = taken.digits * 10 + digit;
			taken.exponent -= is_fraction;
		} else {
			taken.is_cut |= digit;
			taken.exponent += !is_fraction;
		}
	}
	*decimal = taken;
	return at;
}

/* Takes all that is left. Fortran writes D for E. */
static bool take_exponent(const char *at, const char *end, struct decimal *decimal)
{
	int exponent = 0;

	if ((tolower((unsigned char)*at) != 'e' && tolower((unsigned char)*at) != 'd') ||
	    ++at == end)
		return false;
	bool negative = *at == '-';
	at += negative || *at == '+';
	if (at == end)
		return false;
	for (; at < end && is_digit(*at); at++)
		exponent = MIN(exponent * 10 + *at - '0', MAX_EXPONENT);
	decimal->exponent += negative ? -exponent : exponent;
	return at == end;
}

/* Both operands are exact, so the result is rounded just once. If that is to a long double, it
 * misleads only by landing halfway between two doubles. */
static bool to_double_quickly(struct decimal decimal, double *real)
{
	_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any uint64_t");
	size_t power = (size_t)abs(decimal.exponent);

	if (decimal.is_cut || power >= ARRAY_LENGTH(powers))
		return false;
	if (decimal.digits < FIRST_INEXACT_INTEGER && power <= MAX_DOUBLE_POWER) {
		double scale = (double)powers[power];

		*real = decimal.exponent < 0 ? (double)decimal.digits / scale
		                             : (double)decimal.digits * scale;
		return true;
	}

	long double wide = decimal.exponent < 0 ? decimal.digits / powers[power]
	                                        : decimal.digits * powers[power];
	*real = (double)wide;
	long double mirrored = 2 * wide - *real;
	return wide == *real || mirrored != (double)mirrored;
}

static double to_double(struct decimal decimal, const char *start, const char *end)
{
	char text[MAX_CELL_BYTES + 1];
	char *to = text;
	double real;

	if (to_double_quickly(decimal, &real))
		return real;
	for (const char *at = start; at < end; at++)
		*to++ = (char)(*at == ',' ? '.' : *at == 'd' || *at == 'D' ? 'e' : *at);
	*to = '\0';
	return strtod(text, NULL);
}

/* Whether it is a whole number of up to 64 bits. */
static bool to_integer(struct decimal decimal, uint64_t *integer)
{
	*integer = decimal.digits;
	for (; *integer && decimal.exponent < 0; decimal.exponent++, *integer /= 10)
		if (*integer % 10)
			return false;
	for (; *integer && decimal.exponent > 0; decimal.exponent--)
		if (__builtin_mul_overflow(*integer, 10, integer))
			return false;
	return !decimal.is_cut;
}

bool cell_parse(struct span text, struct cell *cell)
{
	const char *start = text.data;
	const char *end = start + text.size;
	struct decimal decimal = {0};
	bool negative = false;

	*cell = (struct cell){0};
	if (!text.size || text.size > MAX_CELL_BYTES)
		return false;
	if (*start == '-' || *start == '+') {
		negative = *start++ == '-';
	} else if (text.size > strlen(MINUS_SIGN) &&
	           !memcmp(start, MINUS_SIGN, strlen(MINUS_SIGN))) {
		negative = true;
		start += strlen(MINUS_SIGN);
	}

	const char *at = take_digits(start, end, false, &decimal);
	ptrdiff_t n_whole = at - start;
	cell->is_plain = at == end;
	cell->is_padded = n_whole > 1 && *start == '0';
	if (at < end && (*at == '.' || *at == ',')) {
		cell->mark = *at;
		at = take_digits(at + 1, end, true, &decimal);
	}
	ptrdiff_t n_decimals = at - start - n_whole - !!cell->mark;
	if (!n_whole && !n_decimals)
		return parse_word((struct span){start, (size_t)(end - start)}, negative, cell);
	if ((cell->mark == ',' && !n_decimals) || (at < end && !take_exponent(at, end, &decimal)))
		return false;
	cell->may_group = at == end && n_decimals == 3 && n_whole && n_whole <= 3 && *start != '0';

	double real = to_double(decimal, start, end);
	uint64_t integer;
	/* With an exponent, a large integer has been through a double, which may have rounded it.
	 */
	bool is_integer =
	        to_integer(decimal, &integer) && (at == end || integer < FIRST_INEXACT_INTEGER);
	cell->is_too_large = isinf(real);
	cell->number = (struct number){is_integer ? NUMBER_INTEGER : NUMBER_REAL, negative, integer,
	                               negative ? -real : real};
	return true;
}

bool cell_print_short(struct bytes *out, double value, bool is_single)
{
	enum { MAX_DECIMALS = 15 };
	double magnitude = fabs(value);
	char text[32];
	char *at = text + sizeof(text);

	for (int decimals = 1; decimals <= MAX_DECIMALS; decimals++) {
		double scale = (double)powers[decimals];

		if (!(magnitude * scale < 1e15))
			return false;

		/* Both operands are exact, so this is the double that any reader gets. */
		uint64_t digits = (uint64_t)llrint(magnitude * scale);
		double read = (double)digits / scale;
		if ((is_single ? (float)read : read) != magnitude)
			continue;
		for (; digits || decimals >= 0; digits /= 10) {
			*--at = (char)('0' + digits % 10);
			if (!--decimals)
				*--at = '.';
		}
		if (signbit(value))
			*--at = '-';
		bytes_append(out, at, (size_t)(text + sizeof(text) - at));
		return true;
	}
	return false;
}

/* As East Asian keyboards type them. */
static bool is_wide_digit(const char *at, size_t size)
{
	return size >= 3 && memcmp(at, "０", 3) >= 0 && memcmp(at, "９", 3) <= 0;
}

bool cell_is_word(struct span text)
{
	static const char *const missing[] = {"na", "n/a", "null", "none", "-", "--", "?", "."};
	const char *start = text.data;
	bool has_digit = false;
	bool has_letter = false;

	for (size_t i = 0; i < ARRAY_LENGTH(missing); i++)
		if (spells(text, missing[i]))
			return false;
	for (size_t i = 0; i < text.size; i++) {
		has_letter |= !has_digit && isalpha((unsigned char)start[i]);
		has_digit |= is_digit(start[i]) || is_wide_digit(start + i, text.size - i);
	}
	return *start != '#' && (has_letter || !has_digit);
}
