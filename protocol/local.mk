noinst_LIBRARIES += protocol/libprotocol.a
protocol_libprotocol_a_SOURCES = \
	protocol/api.c protocol/api.h \
	protocol/channel.c protocol/channel.h \
	protocol/compiler_options.c protocol/compiler_options.def protocol/compiler_options.h \
	protocol/directives.c protocol/directives.h \
	protocol/dtype.c protocol/dtype.h \
	protocol/dtype_reader.c protocol/dtype_reader.h \
	protocol/dtypes.def \
	protocol/frames.c protocol/frames.h \
	protocol/job_keys.c protocol/job_keys.h \
	protocol/limits.c protocol/limits.def protocol/limits.h \
	protocol/macros.c protocol/macros.h \
	protocol/number.c protocol/number.h \
	protocol/op.c protocol/op.h \
	protocol/ops.def \
	protocol/reader.c protocol/reader.h \
	protocol/rpc_error.c protocol/rpc_error.h \
	protocol/shape.c protocol/shape.h \
	protocol/socket.c protocol/socket.h \
	protocol/stamp.c protocol/stamp.h \
	protocol/tool.h \
	protocol/uuid.c protocol/uuid.h \
	protocol/wire.c protocol/wire.h

protocol_libs = protocol/libprotocol.a base/libbase.a $(PROTOCOL_LIBS) -lm

dist_pkgdata_DATA = protocol/job.schema.json
