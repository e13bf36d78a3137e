extension = python/gpud/_gpud.abi3.so
noinst_PROGRAMS += $(extension)
python_gpud__gpud_abi3_so_SOURCES = \
	client/python/extension/arrays.c client/python/extension/arrays.h \
	client/python/extension/code.c client/python/extension/code.h \
	client/python/extension/connection.c client/python/extension/connection.h \
	client/python/extension/encoder.c client/python/extension/encoder.h \
	client/python/extension/extension.h \
	client/python/extension/finalizer.c client/python/extension/finalizer.h \
	client/python/extension/hooks.c client/python/extension/hooks.h \
	client/python/extension/kernel.c client/python/extension/kernel.h \
	client/python/extension/launcher.c client/python/extension/launcher.h \
	client/python/extension/module.c \
	client/python/extension/tensors.c client/python/extension/tensors.h \
	client/python/extension/ticket.c client/python/extension/ticket.h

# The client's names stay inside, so that a libgpud in the same process cannot replace them.
python_gpud__gpud_abi3_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--exclude-libs,ALL -Wl,--gc-sections
python_gpud__gpud_abi3_so_LDADD = $(client_libs)
