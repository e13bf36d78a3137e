# Only `./bootstrap fuzz` links these, since that takes clang. Every test build compiles them.
fuzz_programs = fuzz-bind fuzz-data fuzz-job fuzz-link fuzz-npy fuzz-session fuzz-seeds
EXTRA_PROGRAMS = $(fuzz_programs)
CLEANFILES += $(fuzz_programs)
EXTRA_DIST += tests/fuzz/run tests/fuzz/tokens.dict

fuzz_ldflags = $(AM_LDFLAGS) -fsanitize=fuzzer
fuzz_mutate = tests/fuzz/mutate.c tests/fuzz/mutate.h
fuzz_planning = tests/cases.c tests/cases.h tests/fuzz/planning.c tests/fuzz/planning.h

fuzz_bind_SOURCES = tests/fuzz/bind_fuzz.c tests/fuzz/fuzz.h $(fuzz_mutate) $(fuzz_planning)
fuzz_bind_LDADD = daemon/libdaemon.a $(ipc_libs) $(DAEMON_LIBS)
fuzz_bind_LDFLAGS = $(fuzz_ldflags)

fuzz_data_SOURCES = tests/fuzz/data_fuzz.c tests/fuzz/fuzz.h
fuzz_data_LDADD = $(client_libs)
fuzz_data_LDFLAGS = $(fuzz_ldflags)

fuzz_job_SOURCES = tests/fuzz/job_fuzz.c tests/fuzz/fuzz.h $(fuzz_mutate) $(fuzz_planning)
fuzz_job_LDADD = daemon/libdaemon.a $(ipc_libs) $(DAEMON_LIBS)
fuzz_job_LDFLAGS = $(fuzz_ldflags)

fuzz_link_SOURCES = tests/fuzz/link_fuzz.c tests/fuzz/fuzz.h tests/fuzz/link_moves.h
fuzz_link_LDADD = daemon/libdaemon.a $(ipc_libs) $(DAEMON_LIBS)
fuzz_link_LDFLAGS = $(fuzz_ldflags)

fuzz_npy_SOURCES = tests/fuzz/npy_fuzz.c tests/fuzz/fuzz.h
fuzz_npy_LDADD = $(client_libs)
fuzz_npy_LDFLAGS = $(fuzz_ldflags)

fuzz_session_SOURCES = tests/fuzz/session_fuzz.c tests/fuzz/fuzz.h tests/fuzz/session_moves.h \
	$(fakes) $(fuzz_planning)
fuzz_session_LDADD = daemon/libdaemon.a $(ipc_libs) $(DAEMON_LIBS)
fuzz_session_LDFLAGS = $(fuzz_ldflags) $(fakes_ldflags)

fuzz_seeds_SOURCES = tests/fuzz/seeds.c tests/fuzz/link_moves.h tests/fuzz/session_moves.h \
	$(fuzz_planning)
fuzz_seeds_LDADD = daemon/libdaemon.a $(client_libs) $(compiler_libs) $(DAEMON_LIBS)

.PHONY: fuzz-programs
fuzz-programs: $(fuzz_programs)

check-programs: $(fuzz_bind_OBJECTS) $(fuzz_job_OBJECTS) $(fuzz_link_OBJECTS) \
	$(fuzz_data_OBJECTS) $(fuzz_npy_OBJECTS) $(fuzz_session_OBJECTS) $(fuzz_seeds_OBJECTS)
