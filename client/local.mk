bin_PROGRAMS += gpuctl
gpuctl_SOURCES = \
	client/gpuctl/batch.c client/gpuctl/batch.h \
	client/gpuctl/commands.h \
	client/gpuctl/compiler_flags.c client/gpuctl/compiler_flags.h \
	client/gpuctl/findings.c client/gpuctl/findings.h \
	client/gpuctl/inspect.c \
	client/gpuctl/inspect_shader.c client/gpuctl/inspect_shader.h \
	client/gpuctl/main.c \
	client/gpuctl/metrics.c client/gpuctl/metrics.h \
	client/gpuctl/mipmap.c \
	client/gpuctl/op_commands.c \
	client/gpuctl/options.c client/gpuctl/options.def client/gpuctl/options.h \
	client/gpuctl/profile.c \
	client/gpuctl/progress.c client/gpuctl/progress.h \
	client/gpuctl/prometheus.c client/gpuctl/prometheus.h \
	client/gpuctl/queries.c \
	client/gpuctl/result.c client/gpuctl/result.h \
	client/gpuctl/sanitize.c \
	client/gpuctl/session.c client/gpuctl/session.h \
	client/gpuctl/show.c client/gpuctl/show.h \
	client/gpuctl/submit.c \
	client/gpuctl/tool_job.c client/gpuctl/tool_job.h \
	client/gpuctl/tool_run.c client/gpuctl/tool_run.h \
	client/gpuctl/tune.c
# That archive has only the names of gpud.h, so gpuctl can use no others.
gpuctl_LDADD = libgpud.a $(protocol_libs) $(IMAGE_LIBS)

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = client/completion/gpuctl client/completion/gpud
