#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "protocol/number.h"
#include "tests/unit/unit.h"

static bool store(const char *text, enum dtype dtype, uint64_t *element, struct error *err)
{
	char *copy = string_copy(text);
	cJSON *json = json_parse(copy, strlen(copy), NULL, err);
	struct number number;

	*element = 0;
	bool ok = json && number_from_json(json, &number, err) &&
	          number_store(&number, dtype, element, err);
	cJSON_Delete(json);
	free(copy);
	return ok;
}

static void assert_survives(enum dtype dtype, uint64_t bits)
{
	struct bytes text = {0};
	struct error err;
	uint64_t read;

	if (isnan(number_load(dtype, &bits)))
		return;
	number_print(&text, dtype, &bits);
	if (!store(text.data, dtype, &read, &err) || read != bits)
		ck_abort_msg("%s as %s changed", text.data, dtype_names[dtype]);
	bytes_free(&text);
}

START_TEST(every_value_survives_printing)
{
	uint64_t state = unit_seed();

	for (uint64_t bits = 0; bits <= UINT16_MAX; bits++) {
		assert_survives(DTYPE_FLOAT16, bits);
		assert_survives(DTYPE_BFLOAT16, bits);
		for (enum dtype dtype = DTYPE_INT8; dtype < DTYPE_COMPLEX64; dtype++)
			assert_survives(dtype, unit_random(&state) >> (64 - 8 * dtype_size(dtype)));
	}
}
END_TEST

START_TEST(values_get_their_known_bits)
{
	static const struct {
		const char *text;
		enum dtype dtype;
		uint64_t bits;
	} cases[] = {
	        {"1", DTYPE_FLOAT16, 0x3c00},
	        {"65519", DTYPE_FLOAT16, 0x7bff},
	        {"2049", DTYPE_FLOAT16, 0x6800}, /* ties go to the even neighbour */
	        {"2051", DTYPE_FLOAT16, 0x6802},
	        {"6e-8", DTYPE_FLOAT16, 1},
	        {"\"NaN\"", DTYPE_FLOAT16, 0x7e00},
	        {"-2.5", DTYPE_BFLOAT16, 0xc020},
	        {"464", DTYPE_FLOAT8_E4M3FN, 0x7e},
	        {"NaN", DTYPE_FLOAT8_E4M3FN, 0x7f},
	        {"-Infinity", DTYPE_FLOAT8_E5M2, 0xfc},
	        {"0.1", DTYPE_FLOAT32, 0x3dcccccd},
	        {"3.0", DTYPE_INT32, 3},
	        {"1e3", DTYPE_INT32, 1000},
	        {"-128", DTYPE_INT8, 0x80},
	        {"true", DTYPE_UINT8, 1},
	        {"9007199254740993", DTYPE_INT64, 9007199254740993},
	        {"\"18446744073709551615\"", DTYPE_UINT64, UINT64_MAX},
	};
	struct error err;
	uint64_t bits;

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		ck_assert_msg(store(cases[i].text, cases[i].dtype, &bits, &err), "%s", err.message);
		ck_assert_uint_eq(bits, cases[i].bits);
	}
}
END_TEST

START_TEST(nothing_is_rounded_or_wrapped)
{
	static const struct {
		const char *text;
		enum dtype dtype;
	} cases[] = {
	        {"2.5", DTYPE_INT32},
	        {"2147483648", DTYPE_INT32},
	        {"-129", DTYPE_INT8},
	        {"-1", DTYPE_UINT64},
	        {"2", DTYPE_BOOL},
	        {"9223372036854775808", DTYPE_INT64},
	        {"18446744073709551616", DTYPE_UINT64},
	        {"4503599627370497.5", DTYPE_INT64},
	        {"9.007199254740993e15", DTYPE_INT64},
	        {"1e-400", DTYPE_INT32},
	        {"NaN", DTYPE_INT32},
	        {"65520", DTYPE_FLOAT16},
	        {"465", DTYPE_FLOAT8_E4M3FN},
	        {"Infinity", DTYPE_FLOAT8_E4M3FN},
	        {"61440", DTYPE_FLOAT8_E5M2},
	        {"1e300", DTYPE_FLOAT8_E5M2},
	        {"1e39", DTYPE_COMPLEX64},
	        {"1e39", DTYPE_FLOAT32},
	        {"\"1,5\"", DTYPE_FLOAT32},
	        {"null", DTYPE_FLOAT32},
	};
	struct error err;
	uint64_t bits;

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		ck_assert_msg(!store(cases[i].text, cases[i].dtype, &bits, &err), "%s was taken",
		              cases[i].text);
}
END_TEST

UNIT_SUITE("number", every_value_survives_printing, values_get_their_known_bits,
           nothing_is_rounded_or_wrapped)
