#include "protocol/lines.h"
#include "tests/unit/unit.h"

enum { MAX_LENGTH = 8 };

/* Feeds `text` in pieces of `piece` bytes. Lines come back as "[line]", long ones as "!". */
static void assert_framing(const char *text, size_t piece, const char *expected)
{
	struct lines lines = {0};
	struct bytes seen = {0};

	for (size_t left = strlen(text); left;) {
		size_t size = MIN(piece, left);
		enum line_status status;
		char *line;
		size_t length;

		memcpy(lines_reserve(&lines, size), text, size);
		lines_commit(&lines, size);
		text += size;
		left -= size;
		if (!left)
			lines_finish(&lines);
		while ((status = lines_next(&lines, MAX_LENGTH, &line, &length)) != LINE_INCOMPLETE)
			if (status == LINE_READY)
				bytes_printf(&seen, "[%s]", line);
			else
				bytes_append_string(&seen, "!");
	}
	ck_assert_str_eq(bytes_string(&seen), expected);
	bytes_free(&seen);
	lines_free(&lines);
}

START_TEST(lines_do_not_depend_on_how_bytes_arrive)
{
	const char *text = "one\n\n \r\n12345678\n123456789\nlonger than two limits\ntwo\nlast";

	for (size_t piece = 1; piece <= strlen(text); piece++)
		assert_framing(text, piece, "[one][12345678]!![two][last]");
}
END_TEST

UNIT_SUITE("lines", lines_do_not_depend_on_how_bytes_arrive)
