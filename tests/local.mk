fakes = tests/fakes.c tests/fakes.h
fakes_ldflags = -Wl,--wrap=monotonic_ns

check_PROGRAMS += test-unit
test_unit_SOURCES = $(fakes) \
	daemon/runner/vulkan/pace.c \
	tests/cases.c tests/cases.h \
	tests/fuzz/planning.c tests/fuzz/planning.h \
	tests/unit/compare_test.c \
	tests/unit/compile_test.c \
	tests/unit/devices_test.c \
	tests/unit/distrust_test.c \
	tests/unit/job_test.c \
	tests/unit/json_test.c \
	tests/unit/lines_test.c \
	tests/unit/link_test.c \
	tests/unit/main.c \
	tests/unit/marks_test.c \
	tests/unit/names_test.c \
	tests/unit/number_test.c \
	tests/unit/pace_test.c \
	tests/unit/queue_test.c \
	tests/unit/random_job.c tests/unit/random_job.h \
	tests/unit/scheduler_test.c \
	tests/unit/scramble.c tests/unit/scramble.h \
	tests/unit/unit.h
test_unit_LDADD = daemon/libdaemon.a $(compiler_libs) $(CHECK_LIBS) $(DAEMON_LIBS)
test_unit_LDFLAGS = $(AM_LDFLAGS) $(fakes_ldflags)

check_PROGRAMS += test-replay
test_replay_SOURCES = \
	tests/cases.c tests/cases.h \
	tests/replay/daemon.c tests/replay/daemon.h \
	tests/replay/main.c \
	tests/replay/match.c \
	tests/replay/offline.c \
	tests/replay/replay.h
test_replay_LDADD = daemon/libdaemon.a $(client_libs) $(compiler_libs) $(DAEMON_LIBS)

# Without $(CFLAGS), since a sanitized library could not be loaded into Python.
check_PROGRAMS += test-probe.so
test_probe_so_SOURCES =
test_probe_so_DEPENDENCIES = tests/probe/probe.c
test_probe_so_LINK = $(CC) -D_GNU_SOURCE $(AM_CFLAGS) -shared -fPIC -o $@ '$<'
EXTRA_DIST += tests/probe/probe.c

check_PROGRAMS += test-quirks.so
test_quirks_so_SOURCES =
test_quirks_so_DEPENDENCIES = tests/quirks/quirks.c
test_quirks_so_LINK = $(CC) $(AM_CPPFLAGS) -I. $(AM_CFLAGS) -fvisibility=default -shared -o $@ '$<'
EXTRA_DIST += tests/quirks/quirks.c

if HAVE_CUDA
check_PROGRAMS += test-cuda.so
test_cuda_so_SOURCES =
test_cuda_so_DEPENDENCIES = $(cuda_stand_in) daemon/runner/cuda/driver.h
test_cuda_so_LINK = $(CC) $(AM_CPPFLAGS) -I. $(AM_CFLAGS) -fvisibility=default -shared -o $@ \
	$(filter %.c,$^)
endif
cuda_stand_in = tests/quirks/cuda/driver.c tests/quirks/cuda/defaults.c
EXTRA_DIST += $(cuda_stand_in)

if SANITIZED_PYTHON
check_PROGRAMS += test-python
test_python_SOURCES = tests/interpreter.c
test_python_LDADD = $(EMBED_LIBS)
# The sanitizer must find the C++ library at its start, or modules could not throw.
test_python_LDFLAGS = -Wl,--no-as-needed -lstdc++
endif

check_PROGRAMS += bench-client
bench_client_SOURCES = tests/bench/client.c
bench_client_LDADD = libgpud.a $(PROTOCOL_LIBS) $(IMAGE_LIBS) -lm

test_files = tests/run tests/chaos.py tests/overload.py tests/pytest.ini tests/conftest.py tests/harness.py \
	tests/shader_jobs.py \
	tests/cuda_memory.py \
	tests/jobs tests/daemon tests/bench
EXTRA_DIST += $(test_files)

check-local: all
	GPUD_BIN='$(abs_builddir)' '$(srcdir)/tests/run' $(TEST_PARTS)
