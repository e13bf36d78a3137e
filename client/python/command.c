/* The commands `gpud` and `gpuctl` of the wheel. pip puts them into PREFIX/bin, from where no fixed
 * path leads to the wheel's libraries. So each only finds the program of its name, and becomes it.
 * A script in Python would take many times as long as a small job does. */
#include <err.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"
#include "base/bytes.h"

/* The second is for `pip install --target`. */
#define PACKAGES "{../lib{,64}/python3*/*-packages,..}"

enum { NOT_FOUND = 127 }; /* as in a shell */

static void append_literal(struct bytes *pattern, const char *text)
{
	for (; *text; text++)
		bytes_printf(pattern, "%s%c", strchr("\\*?[]{},", *text) ? "\\" : "", *text);
}

/* Several Pythons can share a prefix such as ~/.local. The last to install gpud wrote the command.
 */
static const char *newest(const glob_t *found)
{
	const char *path = NULL;
	time_t latest = 0;
	struct stat file;

	for (size_t i = 0; i < found->gl_pathc; i++)
		if (!stat(found->gl_pathv[i], &file) && file.st_ctime >= latest) {
			path = found->gl_pathv[i];
			latest = file.st_ctime;
		}
	return path;
}

int main(UNUSED int argc, char **argv)
{
	char *self = realpath("/proc/self/exe", NULL);
	struct bytes pattern = {0};
	glob_t found = {0};

	if (!self)
		err(NOT_FOUND, "cannot read /proc/self/exe");
	const char *name = basename(self);
	append_literal(&pattern, dirname(self));
	bytes_printf(&pattern, "/" PACKAGES "/gpud/bin/%s", name);
	glob(bytes_string(&pattern), GLOB_BRACE, NULL, &found);

	const char *program = newest(&found);
	if (!program)
		errx(NOT_FOUND, "no package gpud belongs to %s; install the wheel again", self);
	execv(program, argv);
	err(NOT_FOUND, "cannot run %s", program);
}
