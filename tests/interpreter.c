/* Python with the sanitizers linked in. To preload them instead would take variables, which the
 * daemon and every tool that a test starts would inherit. */
#include <Python.h>
#include <sanitizer/lsan_interface.h>

/* Python and its modules leave memory behind at exit. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) /* NOLINT */
{
	return 1;
}

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}
