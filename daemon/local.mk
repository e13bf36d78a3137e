# All but the daemon's start, so that the tests can link any part.
noinst_LIBRARIES += daemon/libdaemon.a
daemon_libdaemon_a_SOURCES = \
	daemon/children/compilers.c daemon/children/compilers.h \
	daemon/children/disk_cache.c daemon/children/disk_cache.h \
	daemon/children/programs.c daemon/children/programs.h \
	daemon/children/runner.c daemon/children/runner.h \
	daemon/children/runners.c daemon/children/runners.h \
	daemon/children/supervisor.c daemon/children/supervisor.h \
	daemon/jobs/blame.c daemon/jobs/blame.h \
	daemon/jobs/core.h \
	daemon/jobs/data.c daemon/jobs/data.h \
	daemon/jobs/effects.c daemon/jobs/effects.h \
	daemon/jobs/reply.c daemon/jobs/reply.h \
	daemon/jobs/run.c daemon/jobs/run.h \
	daemon/jobs/stamps.c daemon/jobs/stamps.h \
	daemon/jobs/state.h \
	daemon/loop/log.c daemon/loop/log.h \
	daemon/loop/poller.c daemon/loop/poller.h \
	daemon/loop/tasks.c daemon/loop/tasks.h \
	daemon/loop/users.c daemon/loop/users.h \
	daemon/loop/workers.c daemon/loop/workers.h \
	daemon/methods/cancel.c \
	daemon/methods/handlers.h \
	daemon/methods/handles.c \
	daemon/methods/inspect.c \
	daemon/methods/inspect_cuda.c daemon/methods/inspect_cuda.h \
	daemon/methods/inspect_shader.c daemon/methods/inspect_shader.h \
	daemon/methods/jobs.c \
	daemon/methods/methods.h \
	daemon/methods/names.c \
	daemon/methods/status.c \
	daemon/methods/submit.c \
	daemon/methods/table.c \
	daemon/names/handles.c daemon/names/handles.h \
	daemon/names/kept.c daemon/names/kept.h \
	daemon/names/locks.c daemon/names/locks.h \
	daemon/names/marks.c daemon/names/marks.h \
	daemon/names/regions.c daemon/names/regions.h \
	daemon/names/table.c daemon/names/table.h \
	daemon/prepare/arguments.c daemon/prepare/arguments.h \
	daemon/prepare/bind.c daemon/prepare/bind.h \
	daemon/prepare/bindings.c daemon/prepare/bindings.h \
	daemon/prepare/builtin.c daemon/prepare/builtin.h \
	daemon/prepare/compare.c \
	daemon/prepare/dimensions.c daemon/prepare/dimensions.h \
	daemon/prepare/fit.c daemon/prepare/fit.h \
	daemon/prepare/images.c daemon/prepare/images.h \
	daemon/prepare/matmul.c \
	daemon/prepare/mipmap.c \
	daemon/prepare/opaque.c daemon/prepare/opaque.h \
	daemon/prepare/parsed.c daemon/prepare/parsed.h \
	daemon/prepare/planner.c daemon/prepare/planner.h \
	daemon/prepare/prepared.c daemon/prepare/prepared.h \
	daemon/prepare/random.c \
	daemon/prepare/reduce.c \
	daemon/prepare/scalars.c daemon/prepare/scalars.h \
	daemon/prepare/tensor_map.c daemon/prepare/tensor_map.h \
	daemon/prepare/textures.c daemon/prepare/textures.h \
	daemon/prepare/values.c daemon/prepare/values.h \
	daemon/prepare/views.c daemon/prepare/views.h \
	daemon/rpc/call.c daemon/rpc/call.h \
	daemon/rpc/connection.c daemon/rpc/connection.h \
	daemon/rpc/descriptors.c daemon/rpc/descriptors.h \
	daemon/rpc/intake.c daemon/rpc/intake.h \
	daemon/rpc/json_arena.c daemon/rpc/json_arena.h \
	daemon/rpc/listener.c daemon/rpc/listener.h \
	daemon/rpc/outbox.c daemon/rpc/outbox.h \
	daemon/rpc/request.c daemon/rpc/request.h \
	daemon/rpc/rpc.h \
	daemon/schedule/devices.c daemon/schedule/devices.h \
	daemon/schedule/discovery.c daemon/schedule/discovery.h \
	daemon/schedule/hardware.c daemon/schedule/hardware.h \
	daemon/schedule/queue.c daemon/schedule/queue.h \
	daemon/schedule/scheduler.c daemon/schedule/scheduler.h \
	daemon/spec/argument.c \
	daemon/spec/array.c \
	daemon/spec/buffer.c \
	daemon/spec/in_place.c \
	daemon/spec/instantiate.c \
	daemon/spec/job.c daemon/spec/job.h \
	daemon/spec/kernel.c \
	daemon/spec/layout.c \
	daemon/spec/locate.c \
	daemon/spec/objects.c \
	daemon/spec/op.c \
	daemon/spec/options.c \
	daemon/spec/parser.c daemon/spec/parser.h \
	daemon/spec/step.c \
	daemon/spec/uses.c daemon/spec/uses.h \
	daemon/spec/values.c daemon/spec/values.h \
	daemon/spec/vars.c \
	daemon/spec/views.c

bin_PROGRAMS += gpud
gpud_SOURCES = \
	daemon/main.c \
	daemon/options.c daemon/options.h \
	daemon/server.c daemon/server.h \
	daemon/service.c daemon/service.h
gpud_LDADD = daemon/libdaemon.a $(confine_libs) $(ipc_libs) $(DAEMON_LIBS)

builtin_sources = \
	kernels/common.cuh shaders/common.glsl \
	kernels/compare.cu shaders/compare.comp \
	kernels/differs.cu shaders/differs.comp \
	kernels/link.cu \
	kernels/mipmap.cu shaders/mipmap.comp \
	kernels/mover.cu \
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
$(daemon_libdaemon_a_OBJECTS): $(builtin_sources)
