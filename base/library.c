#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *path, const struct import *imports, size_t count, struct error *err)
{
	void *library = dlopen(path, RTLD_LAZY);

	if (!library)
		return error_set(err, ERR_UNSUPPORTED, "%s", dlerror());
	for (size_t i = 0; i < count; i++) {
		void *function = dlsym(library, imports[i].name);

		if (!function)
			return error_set(err, ERR_INTERNAL, "%s is too old: it lacks %s", path,
			                 imports[i].name);
		memcpy(imports[i].pointer, &function, sizeof(function));
	}
	return true;
}
