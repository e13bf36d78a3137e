#include "protocol/utf8.h"

size_t utf8_length(const char *text, const char *end)
{
	static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;

	if (bytes[0] < 0x80)
		return 1;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > (size_t)(end - text))
		return 0;

	uint32_t point = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3f);
	}
	bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
	return point < smallest[length] || point > 0x10ffff || is_surrogate ? 0 : length;
}

static bool is_control(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;

	/* Terminals obey U+0080 to U+009F too. */
	return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

void utf8_append_printable(struct bytes *out, const char *text, const char *keep)
{
	const char *end = text + strlen(text);

	while (text < end) {
		size_t length = utf8_length(text, end);

		if (length && (!is_control(text) || strchr(keep, *text))) {
			bytes_append(out, text, length);
			text += length;
		} else {
			bytes_printf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
}
