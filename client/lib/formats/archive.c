#include "client/lib/formats/archive.h"

#include "base/json.h"
#include "base/suggest.h"

enum { MAX_LISTED = 8 };

static bool refuse_choice(const struct archive_keys *keys, const char *key, struct error *err)
{
	struct bytes text = {0};

	if (key) {
		bytes_append_string(&text, "it has no array ");
		json_print_string(&text, key);
		bytes_append_string(&text, "; did you mean ");
		json_print_string(&text, suggest_nearest(key, keys->names, keys->count));
		bytes_append_string(&text, "?");
	} else {
		bytes_printf(&text, "it holds %zu arrays, so the buffer needs `key`", keys->count);
		for (size_t i = 0; i < MIN(keys->count, MAX_LISTED); i++) {
			bytes_append_string(&text, i ? ", " : ": ");
			json_print_string(&text, keys->names[i]);
		}
		bytes_append_string(&text, keys->count > MAX_LISTED ? " and more" : "");
	}
	error_format(err, ERR_INVALID, "%s", text.data);
	bytes_free(&text);
	return false;
}

bool archive_choose(const struct archive_keys *keys, const char *key, size_t *index,
                    struct error *err)
{
	size_t n_found = 0;

	if (!keys->count)
		return error_set(err, ERR_INVALID, "it holds no arrays");
	for (size_t i = 0; i < keys->count; i++) {
		if (!key || !strcmp(key, keys->names[i])) {
			*index = i;
			n_found++;
		}
	}
	if (key && n_found > 1)
		return error_set(err, ERR_INVALID, "it holds %zu arrays named \"%s\"", n_found,
		                 key);
	return n_found == 1 || refuse_choice(keys, key, err);
}
