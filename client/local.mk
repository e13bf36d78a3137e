noinst_LIBRARIES += client/libclient.a
client_libclient_a_SOURCES = \
	client/formats/access.c client/formats/access.h \
	client/formats/archive.c client/formats/archive.h \
	client/formats/array.c client/formats/array.h \
	client/formats/cell.c client/formats/cell.h \
	client/formats/detect.c client/formats/detect.h \
	client/formats/draft.c client/formats/draft.h \
	client/formats/formats.c client/formats/formats.h \
	client/formats/image.c client/formats/image.h \
	client/formats/jpeg.c \
	client/formats/npy.c client/formats/npy.h \
	client/formats/npz.c \
	client/formats/png.c \
	client/formats/rows.c client/formats/rows.h \
	client/formats/safetensors.c \
	client/formats/table.h client/formats/table_read.c client/formats/table_write.c \
	client/formats/tags.c client/formats/tags.h \
	client/formats/text.c client/formats/text.h \
	client/jobfile/headers.c \
	client/jobfile/input_file.c \
	client/jobfile/job_file.c client/jobfile/job_file.h \
	client/jobfile/kernel_file.c \
	client/jobfile/levels.c client/jobfile/levels.h \
	client/jobfile/output_file.c \
	client/jobfile/params.c client/jobfile/params.h \
	client/jobfile/resolver.c

client_libs = client/lib/libcore.a client/libclient.a $(protocol_libs) $(IMAGE_LIBS)

bin_PROGRAMS += gpuctl
gpuctl_SOURCES = \
	client/gpuctl/batch.c client/gpuctl/batch.h \
	client/gpuctl/commands.h \
	client/gpuctl/inspect.c \
	client/gpuctl/main.c \
	client/gpuctl/mipmap.c \
	client/gpuctl/op_commands.c \
	client/gpuctl/options.c client/gpuctl/options.def client/gpuctl/options.h \
	client/gpuctl/progress.c client/gpuctl/progress.h \
	client/gpuctl/prometheus.c client/gpuctl/prometheus.h \
	client/gpuctl/queries.c \
	client/gpuctl/result.c client/gpuctl/result.h \
	client/gpuctl/session.c client/gpuctl/session.h \
	client/gpuctl/show.c client/gpuctl/show.h \
	client/gpuctl/submit.c \
	client/gpuctl/tune.c
# That archive has only the names of gpud.h, so gpuctl can use no others.
gpuctl_LDADD = libgpud.a $(protocol_libs) $(IMAGE_LIBS)

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = client/completion/gpuctl client/completion/gpud
