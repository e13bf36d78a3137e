extension = python/gpud/_gpud.abi3.so
noinst_PROGRAMS += $(extension)
python_gpud__gpud_abi3_so_SOURCES = \
	client/python/extension/module.c

# The client's names stay inside, so that a libgpud in the same process cannot replace them.
python_gpud__gpud_abi3_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--exclude-libs,ALL -Wl,--gc-sections
python_gpud__gpud_abi3_so_LDADD = $(client_libs)
