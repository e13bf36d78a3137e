noinst_LIBRARIES += protocol/libprotocol.a
protocol_libprotocol_a_SOURCES = \
	protocol/api.c protocol/api.h \
	protocol/arena.c protocol/arena.h \
	protocol/base.c protocol/base.h \
	protocol/bytes.c protocol/bytes.h \
	protocol/dtype.c protocol/dtype.h protocol/dtypes.def \
	protocol/error.c protocol/error.h protocol/errors.def \
	protocol/job.h \
	protocol/json.h \
	protocol/limits.c protocol/limits.h protocol/limits.def \
	protocol/lines.c protocol/lines.h \
	protocol/number.h \
	protocol/socket.c protocol/socket.h

protocol_libs = protocol/libprotocol.a $(PROTOCOL_LIBS) -lm
