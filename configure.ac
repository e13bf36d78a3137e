AC_INIT([gpud], [0.1.0])
AC_CONFIG_SRCDIR([daemon/spec/job.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_CHECK_TOOL([OBJCOPY], [objcopy])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
AC_CHECK_PROGS([LOWDOWN], [lowdown])
AC_CHECK_PROGS([HELP2MAN], [help2man])
AS_IF([test -z "$LOWDOWN" || test -z "$HELP2MAN"],
	[AC_MSG_ERROR([the man pages need lowdown and help2man])])

PKG_CHECK_MODULES([PROTOCOL], [libcjson nettle])
PKG_CHECK_MODULES([DAEMON], [libsystemd libuv >= 1.44 libxxhash])
PKG_CHECK_MODULES([COMPILER], [liblz4 libxxhash libzstd])
PKG_CHECK_MODULES([SECCOMP], [libseccomp])
PKG_CHECK_MODULES([IMAGE], [lcms2 libdeflate libexif libjpeg libpng minizip])
PKG_CHECK_MODULES([VULKAN], [vulkan])
dnl Debian 12's shared libshaderc crashes, so link the static one with all that it needs.
PKG_CHECK_MODULES([SHADER], [shaderc_combined spirv glslang SPIRV-Tools SPIRV-Headers])
PKG_CHECK_MODULES([CHECK], [check])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h not found: install uthash-dev])])

dnl Only the toolkit's headers are needed here: its libraries are loaded at run time.
AC_ARG_WITH([cuda],
	[AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit @<:@$CUDA_HOME, /usr/local/cuda or /usr@:>@])],
	[], [
	with_cuda=${CUDA_HOME:-/usr/local/cuda}
	AS_IF([test ! -f "$with_cuda/include/nvrtc.h" && test -f /usr/include/nvrtc.h],
		[with_cuda=/usr])
])
AC_ARG_WITH([cuda-headers],
	[AS_HELP_STRING([--with-cuda-headers=DIR], [the headers of CUDA, if not in the toolkit])],
	[], [with_cuda_headers=$with_cuda/include])
AC_MSG_CHECKING([for the headers of CUDA])
cuda_version=$(sed -n 's/^#define CUDA_VERSION  *//p' "$with_cuda_headers/cuda.h" 2>/dev/null)
AS_IF([test -z "$cuda_version" || test ! -f "$with_cuda_headers/nvrtc.h" ||
		test ! -f "$with_cuda_headers/cublas_v2.h"], [
	AC_MSG_RESULT([no: building the Vulkan side alone])
], [test "$cuda_version" -lt 12000], [
	AC_MSG_RESULT([too old])
	cuda_version=$((cuda_version / 1000)).$((cuda_version % 1000 / 10))
	AC_MSG_WARN([$with_cuda_headers has CUDA $cuda_version, but gpud needs 12.0 or later: building the Vulkan side alone])
], [
	have_cuda=yes
	AC_MSG_RESULT([$with_cuda_headers])
	dnl Naming /usr/include would put it ahead of the compiler's own headers.
	AS_IF([test "$with_cuda_headers" != /usr/include],
		[AC_SUBST([CUDA_CFLAGS], ["-isystem $with_cuda_headers"])])
	AC_DEFINE([HAVE_CUDA], [1], [Whether the CUDA side is built.])
	AC_DEFINE_UNQUOTED([CUDA_HOME], ["$with_cuda"], [The toolkit's default folder.])
])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])

AC_ARG_VAR([PYTHON], [the interpreter that packs the wheel @<:@python3@:>@])
: "${PYTHON:=python3}"
AC_ARG_ENABLE([python],
	[AS_HELP_STRING([--disable-python], [leave out the Python package])], [], [enable_python=yes])
AS_IF([test "$enable_python" = yes], [
	PKG_CHECK_MODULES([PYTHON], [python3 >= 3.11], [], [:])
	saved_cppflags=$CPPFLAGS
	CPPFLAGS="$CPPFLAGS $PYTHON_CFLAGS"
	AC_CHECK_HEADER([Python.h], [],
		[AC_MSG_ERROR([Python.h 3.11 or later not found: install python3-dev, or --disable-python])])
	CPPFLAGS=$saved_cppflags
	AC_CHECK_HEADER([dlpack/dlpack.h], [],
		[AC_MSG_ERROR([dlpack/dlpack.h not found: install libdlpack-dev, or --disable-python])])
	python_includes=$(echo " $PYTHON_CFLAGS" | sed 's/ -I/ -isystem /g')
	AC_SUBST([EXTENSION_CFLAGS], ["-DPy_LIMITED_API=0x030B0000$python_includes"])
	AS_CASE([$CFLAGS], [*-fsanitize=*], [
		sanitized_python=yes
		PKG_CHECK_MODULES([EMBED], [python3-embed])
	])
])
AM_CONDITIONAL([HAVE_PYTHON], [test "$enable_python" = yes])
AM_CONDITIONAL([SANITIZED_PYTHON], [test "$sanitized_python" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile gpud.pc:client/lib/gpud.pc.in])
AC_OUTPUT
