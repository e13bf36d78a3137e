noinst_LIBRARIES += daemon/ipc/libipc.a
daemon_ipc_libipc_a_SOURCES = \
	daemon/ipc/child.c daemon/ipc/child.h \
	daemon/ipc/compile.c daemon/ipc/compile.h \
	daemon/ipc/device_info.c daemon/ipc/device_info.h \
	daemon/ipc/embed.h \
	daemon/ipc/kernel.h \
	daemon/ipc/link.c daemon/ipc/link.h \
	daemon/ipc/messages.h \
	daemon/ipc/objects.h \
	daemon/ipc/outcome.c daemon/ipc/outcome.h \
	daemon/ipc/plan.c daemon/ipc/plan.h \
	daemon/ipc/printed.h \
	daemon/ipc/program.c daemon/ipc/program.h \
	daemon/ipc/spirv.h \
	daemon/ipc/spirv_recent.h \
	daemon/ipc/toolkit.c daemon/ipc/toolkit.h \
	daemon/ipc/window.h

ipc_libs = daemon/ipc/libipc.a $(protocol_libs)
