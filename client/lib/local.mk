# The Python extension and the tests link this archive.
noinst_LIBRARIES += client/lib/libcore.a
client_lib_libcore_a_SOURCES = \
	client/lib/arguments.c client/lib/arguments.h \
	client/lib/cache.c client/lib/cache.h \
	client/lib/client.c client/lib/client.h \
	client/lib/code.c client/lib/code.h \
	client/lib/code_file.c \
	client/lib/connection.c client/lib/connection.h \
	client/lib/copy.c client/lib/copy.h \
	client/lib/cuda_arrays.h \
	client/lib/description.c client/lib/description.h \
	client/lib/dispatch.c client/lib/dispatch.h \
	client/lib/engine.h \
	client/lib/failures.c client/lib/failures.h \
	client/lib/formats/access.c client/lib/formats/access.h \
	client/lib/formats/archive.c client/lib/formats/archive.h \
	client/lib/formats/array.c client/lib/formats/array.h \
	client/lib/formats/cell.c client/lib/formats/cell.h \
	client/lib/formats/detect.c client/lib/formats/detect.h \
	client/lib/formats/draft.c client/lib/formats/draft.h \
	client/lib/formats/formats.c client/lib/formats/formats.h \
	client/lib/formats/image.c client/lib/formats/image.h \
	client/lib/formats/jpeg.c \
	client/lib/formats/npy.c client/lib/formats/npy.h \
	client/lib/formats/npz.c \
	client/lib/formats/png.c \
	client/lib/formats/rows.c client/lib/formats/rows.h \
	client/lib/formats/safetensors.c \
	client/lib/formats/table.h \
	client/lib/formats/table_read.c \
	client/lib/formats/table_write.c \
	client/lib/formats/tags.c client/lib/formats/tags.h \
	client/lib/formats/text.c client/lib/formats/text.h \
	client/lib/inputs.c client/lib/inputs.h \
	client/lib/job.c client/lib/job.h \
	client/lib/job_files.c client/lib/job_files.h \
	client/lib/job_text.c client/lib/job_text.h \
	client/lib/jobfile/expansion.c client/lib/jobfile/expansion.h \
	client/lib/jobfile/headers.c \
	client/lib/jobfile/input_file.c \
	client/lib/jobfile/job_file.c client/lib/jobfile/job_file.h \
	client/lib/jobfile/kernel_file.c \
	client/lib/jobfile/levels.c client/lib/jobfile/levels.h \
	client/lib/jobfile/output_file.c \
	client/lib/jobfile/params.c client/lib/jobfile/params.h \
	client/lib/jobfile/resolver.c \
	client/lib/jobfile/texts.c client/lib/jobfile/texts.h \
	client/lib/json_text.c client/lib/json_text.h \
	client/lib/kernels.c client/lib/kernels.h \
	client/lib/launch.c client/lib/launch.h \
	client/lib/layout.c client/lib/layout.h \
	client/lib/mapping.c \
	client/lib/memfd.c client/lib/memfd.h \
	client/lib/message.c client/lib/message.h \
	client/lib/order.c client/lib/order.h \
	client/lib/probe.c client/lib/probe.h \
	client/lib/reply.c client/lib/reply.h \
	client/lib/requests.c \
	client/lib/routes.c \
	client/lib/run.c \
	client/lib/staging.c client/lib/staging.h \
	client/lib/sweep.c \
	client/lib/threads.c client/lib/threads.h \
	client/lib/transfers.c client/lib/transfers.h \
	client/lib/uses.c client/lib/uses.h \
	client/lib/view.c client/lib/view.h

if HAVE_CUDA
client_lib_libcore_a_SOURCES += client/lib/cuda_arrays.c client/lib/cuda_strided.h
else
client_lib_libcore_a_SOURCES += client/lib/cuda_absent.c
endif

client_libs = client/lib/libcore.a $(protocol_libs) $(IMAGE_LIBS)

include_HEADERS = client/lib/gpud.h
pkgconfig_DATA = gpud.pc

# Raise the number when a program built against the old gpud.h would break.
soname = libgpud.so.0
libgpud_inputs = $(client_lib_libcore_a_OBJECTS) protocol/libprotocol.a base/libbase.a
# They cannot be linked without the flags that are set there.
$(client_lib_libcore_a_OBJECTS) $(protocol_libprotocol_a_OBJECTS) $(base_libbase_a_OBJECTS): \
	Makefile.am

# Automake wants libtool for files in libdir, and libtool would wrap and slow every link.
libgpuddir = $(libdir)
libgpud_DATA = $(soname) libgpud.a
noinst_DATA = libgpud.so
CLEANFILES += $(libgpud_DATA) libgpud.so libgpud.o

$(soname): $(libgpud_inputs)
	$(AM_V_CCLD)$(LINK) -shared -Wl,-soname,$@ -Wl,--gc-sections -Wl,-z,nodelete $^ \
		$(PROTOCOL_LIBS) $(IMAGE_LIBS) -lm

libgpud.so: $(soname)
	$(AM_V_GEN)ln -sf $< $@

# As one object, so that its internal names can be made local and clash with no program's.
libgpud.a: $(libgpud_inputs)
	$(AM_V_AR)$(CC) -r -nostdlib -o libgpud.o $^ && $(OBJCOPY) --localize-hidden libgpud.o && \
		$(AR) $(ARFLAGS) $@ libgpud.o

install_hooks += install-library-link
install-library-link:
	ln -sf $(soname) '$(DESTDIR)$(libdir)/libgpud.so'

uninstall_hooks += uninstall-library-link
uninstall-library-link:
	rm -f '$(DESTDIR)$(libdir)/libgpud.so'
