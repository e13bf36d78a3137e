/* cJSON builds the tree, after a scan has made sure that it will be the right one: alone, it cuts
 * strings at \u0000, rounds long integers, and gives no reason for an error. */
#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/utf8.h"

enum { CJSON_MAX_NUMBER = 63 }; /* characters that cJSON reads of a number */

/* A number that cJSON would get wrong. It sees a 0, which is replaced afterwards. */
struct patch {
	uint64_t ordinal; /* among all values, in the order written */
	char *literal;
};

struct scan {
	const char *start;
	char *at;
	const char *end;
	uint64_t n_values;
	uint64_t max_values;
	uint64_t depth_left;
	struct bytes patches;
	bool is_edited;
	bool *is_flawed;     /* NULL if a flaw ends the scan */
	struct bytes asides; /* spans of comments and trailing commas, which cJSON must not see */
	struct error *err;
};

static bool locate(const struct scan *scan)
{
	size_t line = 1;
	size_t column = 1;

	for (const char *at = scan->start; at < scan->at; at++) {
		if (*at == '\n') {
			line++;
			column = 1;
		} else if ((*at & 0xc0) != 0x80) {
			column++;
		}
	}
	return error_prefix(scan->err, "line %zu, column %zu: ", line, column);
}

#define fail(scan, kind, ...) (error_format((scan)->err, kind, __VA_ARGS__), locate(scan))

/* For valid JSON that the tree cannot hold. Returns whether the scan goes on. */
static bool note_flaw(const struct scan *scan, const char *message)
{
	if (!scan->is_flawed || !*scan->is_flawed)
		fail(scan, ERR_INVALID, "%s", message);
	if (scan->is_flawed)
		*scan->is_flawed = true;
	return scan->is_flawed;
}

static bool looking_at(const struct scan *scan, const char *text)
{
	return !strncmp(scan->at, text, strlen(text));
}

static bool expected(const struct scan *scan, const char *what)
{
	const char *hint = "";

	if (scan->at == scan->end)
		return fail(scan, ERR_INVALID, "the text ends where %s should be", what);
	if (scan->is_edited && looking_at(scan, "/*"))
		return fail(scan, ERR_INVALID, "this comment is never closed");
	if (!scan->is_edited && (*scan->at == '/' || *scan->at == '#'))
		hint = "; JSON has no comments";
	else if (*scan->at == '\'' || looking_at(scan, "“") || looking_at(scan, "”"))
		hint = "; strings take plain double quotes";
	else if (looking_at(scan, "True") || looking_at(scan, "False") || looking_at(scan, "None"))
		hint = "; JSON spells them true, false and null";
	else if (looking_at(scan, "```"))
		hint = "; remove Markdown's ``` lines";
	else if (!*scan->at || looking_at(scan, "\xff\xfe") || looking_at(scan, "\xfe\xff"))
		hint = "; this looks like UTF-16, so save it as UTF-8";
	else if (looking_at(scan, "\xc2\xa0"))
		hint = "; replace this no-break space with a plain one";
	return fail(scan, ERR_INVALID, "expected %s%s", what, hint);
}

static void set_aside(struct scan *scan, const char *start, size_t length)
{
	bytes_append(&scan->asides, &(struct span){start, length}, sizeof(struct span));
}

static bool skip_comment(struct scan *scan)
{
	const char *close;
	size_t length;

	if (*scan->at == '#' || looking_at(scan, "//"))
		length = strcspn(scan->at, "\r\n");
	else if (looking_at(scan, "/*") && (close = strstr(scan->at + 2, "*/")))
		length = (size_t)(close + 2 - scan->at);
	else
		return false;
	set_aside(scan, scan->at, length);
	scan->at += length;
	return true;
}

static void skip_space(struct scan *scan)
{
	do {
		while (*scan->at == ' ' || *scan->at == '\n' || *scan->at == '\r' ||
		       *scan->at == '\t')
			scan->at++;
	} while (scan->is_edited && skip_comment(scan));
}

static bool accept(struct scan *scan, char character)
{
	bool found = *scan->at == character;

	scan->at += found;
	return found;
}

/* The value of a \uXXXX, or -1. */
static long code_unit(const char *at)
{
	char digits[5] = {0};

	if (at[0] != '\\' || at[1] != 'u')
		return -1;
	for (size_t i = 0; i < 4; i++) {
		if (!isxdigit((unsigned char)at[2 + i]))
			return -1;
		digits[i] = at[2 + i];
	}
	return strtol(digits, NULL, 16);
}

/* Leaves a harmless escape in its place, since cJSON would refuse the whole text. */
static bool pass_flawed_escape(struct scan *scan, const char *message)
{
	bool goes_on = note_flaw(scan, message);

	scan->at = mempcpy(scan->at, "\\ufffd", strlen("\\ufffd"));
	return goes_on;
}

static bool scan_escape(struct scan *scan)
{
	if (scan->at[1] && strchr("\"\\/bfnrt", scan->at[1])) {
		scan->at += 2;
		return true;
	}
	long unit = code_unit(scan->at);
	if (unit < 0)
		return fail(scan, ERR_INVALID, "unknown escape; write a backslash as \\\\");
	if (unit == 0)
		return pass_flawed_escape(scan, "a string cannot hold \\u0000");
	if (unit >> 11 == 0xd800 >> 11) {
		if (unit >= 0xdc00 || code_unit(scan->at + 6) >> 10 != 0xdc00 >> 10)
			return pass_flawed_escape(scan, "half of a surrogate pair stands alone");
		scan->at += 6;
	}
	scan->at += 6;
	return true;
}

static bool scan_string(struct scan *scan)
{
	for (scan->at++; scan->at += json_count_plain(scan->at, scan->end), !accept(scan, '"');) {
		unsigned char byte = (unsigned char)*scan->at;

		if (byte == '\\') {
			if (!scan_escape(scan))
				return false;
		} else if (scan->at == scan->end) {
			return expected(scan, "a closing quote");
		} else if (byte < ' ') {
			return fail(scan, ERR_INVALID,
			            "a string holds a line break or another control character; "
			            "close the string, or use an escape such as \\n or \\t");
		} else {
			size_t length = utf8_length(scan->at, scan->end);

			if (!length)
				return fail(scan, ERR_INVALID,
				            "this is not UTF-8; save it as UTF-8");
			scan->at += length;
		}
	}
	return true;
}

static void add_patch(struct scan *scan, char *literal)
{
	size_t length = (size_t)(scan->at - literal);
	struct patch patch = {scan->n_values, cJSON_malloc(length + 1)};

	if (!patch.literal)
		abort();
	*(char *)mempcpy(patch.literal, literal, length) = '\0';
	bytes_append(&scan->patches, &patch, sizeof(patch));
	memset(literal, ' ', length);
	*literal = '0';
}

static size_t skip_digits(struct scan *scan)
{
	const char *first = scan->at;

	while (*scan->at >= '0' && *scan->at <= '9')
		scan->at++;
	return (size_t)(scan->at - first);
}

static bool check_suspect_number(struct scan *scan, char *literal)
{
	double value = strtod(literal, NULL);

	if (isinf(value)) {
		struct scan at_literal = *scan;

		at_literal.at = literal;
		if (!note_flaw(&at_literal, "this number is too large for any type"))
			return false;
	}
	/* A whole value may have been rounded, and as a define, 2.0 is not the same as 2. */
	if (value == trunc(value) || scan->at - literal > CJSON_MAX_NUMBER)
		add_patch(scan, literal);
	return true;
}

static bool scan_number(struct scan *scan)
{
	char *literal = scan->at;

	accept(scan, '-');
	if (scan->at[0] == '0' && isdigit((unsigned char)scan->at[1]))
		return fail(scan, ERR_INVALID, "a number cannot start with an extra 0");
	size_t digits = skip_digits(scan);
	if (!digits)
		return expected(scan, scan->at == literal ? "a value" : "a digit");
	bool suspect = false;
	if (accept(scan, '.')) {
		size_t decimals = skip_digits(scan);

		if (!decimals)
			return expected(scan, "a digit after the point");
		digits += decimals;
		suspect = strspn(scan->at - decimals, "0") == decimals;
	}
	if (accept(scan, 'e') || accept(scan, 'E')) {
		if (!accept(scan, '+'))
			accept(scan, '-');
		if (!skip_digits(scan))
			return expected(scan, "a digit in the exponent");
		suspect = true;
	}
	return (!suspect && digits <= DBL_DIG) || check_suspect_number(scan, literal);
}

static bool scan_word(struct scan *scan)
{
	static const char *const words[] = {"true", "false",    "null",
	                                    "NaN",  "Infinity", "-Infinity"};
	enum { FIRST_NUMBER = 3 };
	char *literal = scan->at;

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		if (*literal != *words[i] || !looking_at(scan, words[i]))
			continue;
		scan->at += strlen(words[i]);
		if (i >= FIRST_NUMBER)
			add_patch(scan, literal);
		return true;
	}
	return false;
}

static bool scan_key(struct scan *scan)
{
	if (*scan->at != '"')
		return expected(scan, "a key in double quotes");
	if (!scan_string(scan))
		return false;
	skip_space(scan);
	return accept(scan, ':') || expected(scan, "':' after the key");
}

static bool scan_value(struct scan *scan);

static bool scan_members(struct scan *scan, char close)
{
	skip_space(scan);
	while (!accept(scan, close)) {
		if ((close == '}' && !scan_key(scan)) || !scan_value(scan))
			return false;
		if (*scan->at == close)
			continue;

		char *comma = scan->at;
		if (!accept(scan, ','))
			return expected(scan, close == '}' ? "',' or '}'" : "',' or ']'");
		skip_space(scan);
		if (*scan->at == close && scan->is_edited) {
			set_aside(scan, comma, 1);
		} else if (*scan->at == close) {
			scan->at = comma;
			return fail(scan, ERR_INVALID, "remove this trailing comma");
		}
	}
	return true;
}

static bool scan_container(struct scan *scan)
{
	if (!scan->depth_left)
		return fail(scan, ERR_LIMIT,
		            "arrays and objects nest deeper than the limit `nesting`");
	scan->depth_left--;
	bool ok = scan_members(scan, *scan->at++ == '{' ? '}' : ']');
	scan->depth_left++;
	return ok;
}

static bool scan_value(struct scan *scan)
{
	bool ok;

	skip_space(scan);
	if (++scan->n_values > scan->max_values)
		return fail(scan, ERR_LIMIT,
		            "more than %" PRIu64 " values (the limit `request_values`); "
		            "send large arrays in binary",
		            scan->max_values);
	if (*scan->at == '"')
		ok = scan_string(scan);
	else if (*scan->at == '{' || *scan->at == '[')
		ok = scan_container(scan);
	else
		ok = (!isdigit((unsigned char)*scan->at) && scan_word(scan)) || scan_number(scan);
	skip_space(scan);
	return ok;
}

/* Walks the tree in the order written, and returns the first patch that is left. */
static struct patch *apply_patches(cJSON *value, uint64_t *ordinal, struct patch *patch,
                                   const struct patch *end)
{
	for (; value && patch < end; value = value->next) {
		if (++*ordinal == patch->ordinal) {
			value->valuedouble = strtod(patch->literal, NULL);
			value->valuestring = patch->literal;
			patch++->literal = NULL;
		}
		patch = apply_patches(value->child, ordinal, patch, end);
	}
	return patch;
}

/* Only after the scan, whose errors count the lines and characters as they were written. */
static void blank_asides(const struct scan *scan)
{
	const struct span *asides = (const struct span *)scan->asides.data;

	for (size_t i = 0; i < scan->asides.size / sizeof(*asides); i++)
		memset((char *)asides[i].data, ' ', asides[i].size);
}

static cJSON *parse(char *text, size_t length, const struct json_limits *limits, bool is_edited,
                    bool *is_flawed, struct error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct scan scan = {
	        .at = text,
	        .end = text + length,
	        .max_values = limits ? limits->values : UINT64_MAX,
	        .depth_left =
	                limits ? MIN(limits->nesting, CJSON_NESTING_LIMIT) : CJSON_NESTING_LIMIT,
	        .is_edited = is_edited,
	        .is_flawed = is_flawed,
	        .err = err,
	};
	cJSON *root = NULL;

	if (looking_at(&scan, byte_order_mark))
		scan.at += strlen(byte_order_mark);
	scan.start = scan.at;
	if (scan_value(&scan) && (scan.at == scan.end || expected(&scan, "the end of the text"))) {
		blank_asides(&scan);
		root = cJSON_ParseWithLength(scan.start, (size_t)(scan.end - scan.start));
		if (!root)
			error_format(err, ERR_INTERNAL, "out of memory while parsing JSON");
	}

	struct patch *patches = (struct patch *)scan.patches.data;
	size_t n_patches = scan.patches.size / sizeof(*patches);
	if (n_patches)
		apply_patches(root, &(uint64_t){0}, patches, patches + n_patches);
	for (size_t i = 0; i < n_patches; i++)
		cJSON_free(patches[i].literal);
	bytes_free(&scan.patches);
	bytes_free(&scan.asides);
	return root;
}

cJSON *json_parse(char *text, size_t length, const struct json_limits *limits, struct error *err)
{
	return parse(text, length, limits, false, NULL, err);
}

cJSON *json_parse_flawed(char *text, size_t length, const struct json_limits *limits,
                         bool *is_flawed, struct error *err)
{
	*is_flawed = false;
	return parse(text, length, limits, false, is_flawed, err);
}

cJSON *json_parse_edited(char *text, size_t length, const struct json_limits *limits,
                         struct error *err)
{
	return parse(text, length, limits, true, NULL, err);
}
