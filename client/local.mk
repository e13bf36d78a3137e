noinst_LIBRARIES += client/libclient.a
client_libclient_a_SOURCES = \
	client/jobfile/job_file.c client/jobfile/job_file.h \
	client/jobfile/kernel_file.c \
	client/lib/client.c client/lib/client.h \
	client/lib/reply.c client/lib/reply.h

client_libs = client/libclient.a $(protocol_libs)

bin_PROGRAMS += gpuctl
gpuctl_SOURCES = \
	client/gpuctl/batch.c client/gpuctl/batch.h \
	client/gpuctl/commands.h \
	client/gpuctl/main.c \
	client/gpuctl/options.c client/gpuctl/options.def client/gpuctl/options.h \
	client/gpuctl/queries.c \
	client/gpuctl/result.c client/gpuctl/result.h \
	client/gpuctl/session.c client/gpuctl/session.h \
	client/gpuctl/show.c client/gpuctl/show.h \
	client/gpuctl/submit.c
gpuctl_LDADD = $(client_libs)
