# Programs that use libgpud as any other would: through gpud.h and the shared library.
check_PROGRAMS += test-library example-saxpy example-manual
beside_program = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN'

test_library_SOURCES = tests/library/scenarios.c
test_library_LDADD = libgpud.so
test_library_LDFLAGS = $(beside_program)

example_saxpy_SOURCES = examples/library/saxpy.c
example_saxpy_LDADD = libgpud.so
example_saxpy_LDFLAGS = $(beside_program)

nodist_example_manual_SOURCES = example-manual.c
example_manual_LDADD = libgpud.so
example_manual_LDFLAGS = $(beside_program)

CLEANFILES += example-manual.c
example-manual.c: docs/library.md
	$(AM_V_GEN)sed -n '/^```c$$/,/^```$$/{/^```$$/q; /^```/!p}' '$<' >'$@'

EXTRA_DIST += tests/packaging tests/stand_in.py
