# The parts that do no I/O, which the unit tests link too.
noinst_LIBRARIES += daemon/libpure.a
daemon_libpure_a_SOURCES = \
	daemon/plan/arguments.c daemon/plan/arguments.h \
	daemon/plan/bind.c daemon/plan/bind.h \
	daemon/plan/builtin.h \
	daemon/plan/compare.c \
	daemon/plan/dimensions.c daemon/plan/dimensions.h \
	daemon/plan/fit.c daemon/plan/fit.h \
	daemon/plan/matmul.c \
	daemon/plan/mipmap.c \
	daemon/plan/planner.c daemon/plan/planner.h \
	daemon/plan/random.c \
	daemon/plan/reduce.c \
	daemon/plan/values.c daemon/plan/values.h \
	daemon/schedule/devices.c daemon/schedule/devices.h \
	daemon/schedule/queue.c daemon/schedule/queue.h \
	daemon/server/marks.c daemon/server/marks.h

bin_PROGRAMS += gpud
gpud_SOURCES = \
	daemon/lane.c daemon/lane.h \
	daemon/log.c daemon/log.h \
	daemon/main.c \
	daemon/options.c daemon/options.h \
	daemon/service.c daemon/service.h \
	daemon/tasks.c daemon/tasks.h \
	daemon/children/compilers.c daemon/children/compilers.h \
	daemon/children/disk_cache.c daemon/children/disk_cache.h \
	daemon/children/programs.c daemon/children/programs.h \
	daemon/children/runner.c daemon/children/runner.h \
	daemon/children/runners.c daemon/children/runners.h \
	daemon/children/supervisor.c daemon/children/supervisor.h \
	daemon/server/arrivals.c daemon/server/arrivals.h \
	daemon/server/call.c daemon/server/call.h \
	daemon/server/connection.c daemon/server/connection.h \
	daemon/server/discovery.c daemon/server/discovery.h \
	daemon/server/hardware.c daemon/server/hardware.h \
	daemon/server/inspect.c daemon/server/inspect.h \
	daemon/server/job.c daemon/server/job.h \
	daemon/server/job_build.c daemon/server/job_build.h \
	daemon/server/job_data.c daemon/server/job_data.h \
	daemon/server/job_effects.c daemon/server/job_effects.h \
	daemon/server/job_list.c daemon/server/job_list.h \
	daemon/server/job_stamps.c daemon/server/job_stamps.h \
	daemon/server/json_arena.c daemon/server/json_arena.h \
	daemon/server/kept.c daemon/server/kept.h \
	daemon/server/listener.c daemon/server/listener.h \
	daemon/server/methods.c daemon/server/methods.h \
	daemon/server/order.c daemon/server/order.h \
	daemon/server/outbox.c daemon/server/outbox.h \
	daemon/server/regions.c daemon/server/regions.h \
	daemon/server/reply.c daemon/server/reply.h \
	daemon/server/report.c daemon/server/report.h \
	daemon/server/server.c daemon/server/server.h \
	daemon/server/station.c daemon/server/station.h \
	daemon/server/users.c daemon/server/users.h
gpud_LDADD = daemon/libpure.a $(confine_libs) $(ipc_libs) $(DAEMON_LIBS)

builtin_sources = \
	kernels/common.cuh shaders/common.glsl \
	kernels/compare.cu shaders/compare.comp \
	kernels/differs.cu shaders/differs.comp \
	kernels/mipmap.cu shaders/mipmap.comp \
	kernels/portable.cuh shaders/portable.glsl \
	kernels/portable/compare.inc \
	kernels/portable/elements.inc \
	kernels/portable/float64.inc \
	kernels/portable/screen.inc \
	kernels/portable/tolerance.inc \
	kernels/random.cu shaders/random.comp \
	kernels/reduce.cuh shaders/reduce.glsl \
	kernels/reduce_columns.cu shaders/reduce_columns.comp \
	kernels/reduce_rows.cu shaders/reduce_rows.comp \
	shaders/divide.glsl \
	shaders/matmul.comp
EXTRA_DIST += $(builtin_sources)
$(daemon_libpure_a_OBJECTS): $(builtin_sources)
