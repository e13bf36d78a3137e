unit_main = tests/unit/main.c tests/unit/unit.h

check_PROGRAMS += tests/unit/test-protocol
tests_unit_test_protocol_SOURCES = $(unit_main) \
	tests/unit/lines_test.c
tests_unit_test_protocol_LDADD = $(protocol_libs) $(CHECK_LIBS)
