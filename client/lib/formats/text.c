#include "client/lib/formats/text.h"

#include <iconv.h>

bool text_to_utf8(struct bytes *text, struct error *err)
{
	const char *start = bytes_string(text);

	if (strncmp(start, "\xff\xfe", 2) != 0 && strncmp(start, "\xfe\xff", 2) != 0)
		return true;

	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return error_set(err, ERR_INVALID, "cannot read UTF-16 here; save it as UTF-8");

	struct bytes converted = {0};
	size_t room = text->size / 2 * 3;
	char *from = text->data;
	char *to = bytes_reserve(&converted, room);
	bool ok = iconv(converter, &from, &text->size, &to, &room) != (size_t)-1;

	bytes_commit(&converted, (size_t)(to - converted.data));
	iconv_close(converter);
	bytes_free(text);
	*text = converted;
	return ok || error_set(err, ERR_INVALID, "its UTF-16 is damaged or truncated");
}
