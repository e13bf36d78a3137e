pkglibexec_PROGRAMS += gpud-runner
gpud_runner_SOURCES = \
	daemon/runner/backend.h \
	daemon/runner/buffers.c daemon/runner/buffers.h \
	daemon/runner/chain.c daemon/runner/chain.h \
	daemon/runner/commands.c daemon/runner/commands.h \
	daemon/runner/differs.c daemon/runner/differs.h \
	daemon/runner/forecast.c daemon/runner/forecast.h \
	daemon/runner/guard.c daemon/runner/guard.h \
	daemon/runner/job.c daemon/runner/job.h \
	daemon/runner/keep.c daemon/runner/keep.h \
	daemon/runner/main.c \
	daemon/runner/modules.c daemon/runner/modules.h \
	daemon/runner/objects.c daemon/runner/objects.h \
	daemon/runner/pack.c daemon/runner/pack.h \
	daemon/runner/pipeline.c daemon/runner/pipeline.h \
	daemon/runner/pool.c daemon/runner/pool.h \
	daemon/runner/readonly.c daemon/runner/readonly.h \
	daemon/runner/regions.c daemon/runner/regions.h \
	daemon/runner/textures.c daemon/runner/textures.h \
	daemon/runner/timing.c daemon/runner/timing.h \
	daemon/runner/transfer.c daemon/runner/transfer.h \
	daemon/runner/views.c daemon/runner/views.h \
	daemon/runner/vulkan/backend.c \
	daemon/runner/vulkan/batch.c \
	daemon/runner/vulkan/commands.c \
	daemon/runner/vulkan/context.h \
	daemon/runner/vulkan/devices.c \
	daemon/runner/vulkan/features.c daemon/runner/vulkan/features.h \
	daemon/runner/vulkan/float_controls.c daemon/runner/vulkan/float_controls.h \
	daemon/runner/vulkan/gaps.c daemon/runner/vulkan/gaps.h \
	daemon/runner/vulkan/images.c daemon/runner/vulkan/images.h \
	daemon/runner/vulkan/launch.c \
	daemon/runner/vulkan/loop_guard.c daemon/runner/vulkan/loop_guard.h \
	daemon/runner/vulkan/loops.c \
	daemon/runner/vulkan/memory.c \
	daemon/runner/vulkan/pace.c daemon/runner/vulkan/pace.h \
	daemon/runner/vulkan/pipeline.c \
	daemon/runner/vulkan/printed.c \
	daemon/runner/vulkan/queues.c \
	daemon/runner/vulkan/ranges.c daemon/runner/vulkan/ranges.h \
	daemon/runner/vulkan/recorder.c \
	daemon/runner/vulkan/results.c \
	daemon/runner/vulkan/texels.c daemon/runner/vulkan/texels.h \
	daemon/runner/wait.c daemon/runner/wait.h
if HAVE_CUDA
gpud_runner_SOURCES += \
	daemon/runner/cuda/backend.c \
	daemon/runner/cuda/blas.c \
	daemon/runner/cuda/context.h \
	daemon/runner/cuda/devices.c \
	daemon/runner/cuda/driver.c daemon/runner/cuda/driver.h \
	daemon/runner/cuda/gather.c daemon/runner/cuda/gather.h \
	daemon/runner/cuda/graphs.c \
	daemon/runner/cuda/kernels.c \
	daemon/runner/cuda/limits.c \
	daemon/runner/cuda/memory.c \
	daemon/runner/cuda/objects.c \
	daemon/runner/cuda/printed.c \
	daemon/runner/cuda/stream.c \
	daemon/runner/cuda/tensor_map.c \
	daemon/runner/cuda/tools.c
endif
gpud_runner_LDADD = $(confine_libs) $(ipc_libs) $(VULKAN_LIBS)
