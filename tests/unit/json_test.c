#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/limits.h"
#include "tests/unit/unit.h"

static void assert_reprinted(const char *text, const char *expected)
{
	char *copy = string_copy(text);
	struct bytes printed = {0};
	struct error err;
	cJSON *json = json_parse(copy, strlen(copy), JSON_LIMITS(&default_limits), &err);

	ck_assert_msg(json, "%s: %s", text, err.message);
	json_print(&printed, json);
	ck_assert_str_eq(printed.data, expected);
	bytes_free(&printed);
	cJSON_Delete(json);
	free(copy);
}

static void assert_refused(const char *text, const struct limits *limits, enum error_kind kind,
                           const char *reason)
{
	char *copy = string_copy(text);
	struct error err;

	ck_assert_msg(!json_parse(copy, strlen(copy), limits ? JSON_LIMITS(limits) : NULL, &err),
	              "%s was accepted", text);
	ck_assert_int_eq(err.kind, kind);
	assert_contains(err.message, reason);
	free(copy);
}

START_TEST(numbers_survive_a_round_trip)
{
	static const char *const texts[] = {
	        "[9007199254740993,18446744073709551615,-9223372036854775808]",
	        "[5000000000000001,0.30000000000000004,1.7976931348623157e308,5e-324]",
	        "{\"a\":[1,{\"b\":2.0}],\"c\":-0.0,\"d\":1e3,\"e\":1.00000000000000000001}",
	};

	assert_reprinted(texts[0], texts[0]);
	assert_reprinted(texts[1], "[5000000000000001,0.30000000000000004,1.7976931348623157e308,"
	                           "4.94065645841247e-324]");
	assert_reprinted(texts[2], texts[2]);
	assert_reprinted(
	        "0.5000000000000000000000000000000000000000000000000000000000000000000000e1",
	        "0.5000000000000000000000000000000000000000000000000000000000000000000000e1");
}
END_TEST

START_TEST(takes_what_python_and_windows_write)
{
	assert_reprinted("[NaN, Infinity, -Infinity]", "[\"NaN\",\"Infinity\",\"-Infinity\"]");
	assert_reprinted("\xef\xbb\xbf{\r\n\t\"a\": \"\\ud83d\\ude00\"\r\n}\r\n", "{\"a\":\"😀\"}");
}
END_TEST

START_TEST(errors_say_where_and_why)
{
	static const char *const cases[][2] = {
	        {"{\n \"é\": [1, 2,]\n}", "line 2, column 12: remove this trailing comma"},
	        {"{\"a\": 1 \"b\": 2}", "line 1, column 9: expected ',' or '}'"},
	        {"// note\n{}", "no comments"},
	        {"{'a': 1}", "double quotes"},
	        {"[True]", "true, false and null"},
	        {"[1", "the text ends"},
	        {"", "the text ends"},
	        {"{} x", "the end of the text"},
	        {"[01]", "extra 0"},
	        {"[1.]", "digit after the point"},
	        {"[-.5]", "a digit"},
	        {"[1e999]", "too large"},
	        {"\"op\\u0000x\"", "\\u0000"},
	        {"\"\\uZZZZ\"", "unknown escape"},
	        {"\"C:\\data\"", "unknown escape"},
	        {"\"\\ud800\"", "surrogate"},
	        {"\"a\nb\"", "line break"},
	        {"\"\xe9\"", "not UTF-8"},
	        {"\"\xc0\xaf\"", "not UTF-8"},
	        {"\xff\xfe{", "UTF-16"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(cases[i][0], NULL, ERR_INVALID, cases[i][1]);
}
END_TEST

START_TEST(limits_are_named)
{
	struct limits limits = {.request_values = 4, .nesting = 2};

	assert_refused("[1, 2, 3, 4]", &limits, ERR_LIMIT, "request_values");
	assert_refused("[[[]]]", &limits, ERR_LIMIT, "nesting");
}
END_TEST

START_TEST(plain_text_ends_at_any_special_byte)
{
	char text[40];

	for (int byte = 0; byte < 256; byte++)
		for (size_t at = 0; at < sizeof(text); at++) {
			bool is_plain = byte >= ' ' && byte <= '~' && !strchr("\"\\", byte);

			memset(text, 'a', sizeof(text));
			text[at] = (char)byte;
			ck_assert_uint_eq(json_count_plain(text, text + sizeof(text)),
			                  is_plain ? sizeof(text) : at);
		}
}
END_TEST

START_TEST(text_stays_text)
{
	struct bytes out = {0};

	json_print_text(&out, "a\"\\\n\x1b\xff\0é", 9);
	ck_assert_str_eq(out.data, "\"a\\\"\\\\\\n\\u001b\\ufffd\\ufffdé\"");
	bytes_clear(&out);
	utf8_append_printable(&out, "a\n\t\x1b[2J\xc2\x9b\xffé", "\t");
	ck_assert_str_eq(out.data, "a\\x0a\t\\x1b[2J\\xc2\\x9b\\xffé");
	bytes_free(&out);
}
END_TEST

UNIT_SUITE("json", numbers_survive_a_round_trip, takes_what_python_and_windows_write,
           errors_say_where_and_why, limits_are_named, plain_text_ends_at_any_special_byte,
           text_stays_text)
