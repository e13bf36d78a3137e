noinst_LIBRARIES += daemon/confine/libconfine.a
daemon_confine_libconfine_a_SOURCES = \
	daemon/confine/calls.c \
	daemon/confine/confine.c daemon/confine/confine.h \
	daemon/confine/files.c \
	daemon/confine/parts.h \
	daemon/confine/paths.c

confine_libs = daemon/confine/libconfine.a $(SECCOMP_LIBS)
