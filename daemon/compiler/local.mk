noinst_LIBRARIES += daemon/compiler/libcompiler.a
daemon_compiler_libcompiler_a_SOURCES = \
	daemon/compiler/compilation.c daemon/compiler/compilation.h \
	daemon/compiler/first_error.c \
	daemon/compiler/source.c daemon/compiler/source.h \
	daemon/compiler/type_table.c daemon/compiler/type_table.h \
	daemon/compiler/vulkan/access.c daemon/compiler/vulkan/access.h \
	daemon/compiler/vulkan/hlsl.c \
	daemon/compiler/vulkan/image.c daemon/compiler/vulkan/image.h \
	daemon/compiler/vulkan/members.c \
	daemon/compiler/vulkan/module.c daemon/compiler/vulkan/module.h \
	daemon/compiler/vulkan/overlap.c \
	daemon/compiler/vulkan/printing.c \
	daemon/compiler/vulkan/reflect.c \
	daemon/compiler/vulkan/sampling.c \
	daemon/compiler/vulkan/shader.h \
	daemon/compiler/vulkan/shaderc.c \
	daemon/compiler/vulkan/specialize.c \
	daemon/compiler/vulkan/spirv.c \
	daemon/compiler/vulkan/strip.c \
	daemon/compiler/vulkan/types.c daemon/compiler/vulkan/types.h
if HAVE_CUDA
daemon_compiler_libcompiler_a_SOURCES += \
	daemon/compiler/cuda/build.c daemon/compiler/cuda/build.h \
	daemon/compiler/cuda/cubin.c daemon/compiler/cuda/cubin.h \
	daemon/compiler/cuda/cuda.c \
	daemon/compiler/cuda/declarations.c daemon/compiler/cuda/declarations.h \
	daemon/compiler/cuda/dialect.c daemon/compiler/cuda/dialect.h \
	daemon/compiler/cuda/entries.c daemon/compiler/cuda/entries.h \
	daemon/compiler/cuda/fatbin.c daemon/compiler/cuda/fatbin.h \
	daemon/compiler/cuda/frontends.c \
	daemon/compiler/cuda/has_include.c daemon/compiler/cuda/has_include.h \
	daemon/compiler/cuda/inspection.c daemon/compiler/cuda/inspection.h \
	daemon/compiler/cuda/launches.c daemon/compiler/cuda/launches.h \
	daemon/compiler/cuda/members.cuh \
	daemon/compiler/cuda/notes.c daemon/compiler/cuda/notes.h \
	daemon/compiler/cuda/nvcc.c \
	daemon/compiler/cuda/nvrtc.c \
	daemon/compiler/cuda/occupancy.c daemon/compiler/cuda/occupancy.h \
	daemon/compiler/cuda/pch.c daemon/compiler/cuda/pch.h \
	daemon/compiler/cuda/probe.c daemon/compiler/cuda/probe.cuh daemon/compiler/cuda/probe.h \
	daemon/compiler/cuda/ptx.c daemon/compiler/cuda/ptx.h \
	daemon/compiler/cuda/routines.c daemon/compiler/cuda/routines.h \
	daemon/compiler/cuda/standard.c daemon/compiler/cuda/standard.h \
	daemon/compiler/cuda/tool.c daemon/compiler/cuda/tool.h \
	daemon/compiler/cuda/uses.c daemon/compiler/cuda/uses.h \
	daemon/compiler/cuda/standard/algorithm.cuh \
	daemon/compiler/cuda/standard/cmath.cuh \
	daemon/compiler/cuda/standard/cub.cuh \
	daemon/compiler/cuda/standard/float.cuh \
	daemon/compiler/cuda/standard/implicit.cuh \
	daemon/compiler/cuda/standard/stdint.cuh
endif
$(daemon_compiler_libcompiler_a_OBJECTS): $(filter %.cuh,$(daemon_compiler_libcompiler_a_SOURCES))

compiler_libs = daemon/compiler/libcompiler.a $(ipc_libs) $(SHADER_LIBS) $(COMPILER_LIBS) \
	-lstdc++ -lm

pkglibexec_PROGRAMS += gpud-compiler
gpud_compiler_SOURCES = \
	daemon/compiler/main.c \
	daemon/compiler/memory_limit.c daemon/compiler/memory_limit.h
gpud_compiler_LDADD = $(confine_libs) $(compiler_libs)
