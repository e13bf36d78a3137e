noinst_LIBRARIES += protocol/libprotocol.a
protocol_libprotocol_a_SOURCES = \
	protocol/api.c protocol/api.h \
	protocol/arena.c protocol/arena.h \
	protocol/base.c protocol/base.h \
	protocol/base64.c protocol/base64.h \
	protocol/bytes.c protocol/bytes.h \
	protocol/compiler_options.c protocol/compiler_options.def protocol/compiler_options.h \
	protocol/directives.c protocol/directives.h \
	protocol/dtype.c protocol/dtype.h \
	protocol/dtypes.def \
	protocol/error.c protocol/error.h \
	protocol/errors.def \
	protocol/file.c protocol/file.h \
	protocol/job.h \
	protocol/json.h \
	protocol/json_parse.c \
	protocol/json_print.c \
	protocol/limits.c protocol/limits.def protocol/limits.h \
	protocol/lines.c protocol/lines.h \
	protocol/macros.c protocol/macros.h \
	protocol/number.c protocol/number.h \
	protocol/op.c protocol/op.h \
	protocol/ops.def \
	protocol/reader.c protocol/reader.h \
	protocol/shape.c protocol/shape.h \
	protocol/socket.c protocol/socket.h \
	protocol/stamp.c protocol/stamp.h \
	protocol/suggest.c protocol/suggest.h \
	protocol/utf8.c protocol/utf8.h \
	protocol/job/argument.c \
	protocol/job/array.c \
	protocol/job/buffer.c \
	protocol/job/job.c \
	protocol/job/kernel.c \
	protocol/job/layout.c \
	protocol/job/op.c \
	protocol/job/options.c \
	protocol/job/parser.h \
	protocol/job/step.c

protocol_libs = protocol/libprotocol.a $(PROTOCOL_LIBS) -lm

dist_pkgdata_DATA = protocol/job.schema.json
