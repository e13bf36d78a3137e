noinst_LIBRARIES += base/libbase.a
base_libbase_a_SOURCES = \
	base/arena.c base/arena.h \
	base/base.c base/base.h \
	base/base64.c base/base64.h \
	base/bytes.c base/bytes.h \
	base/error.c base/error.h \
	base/errors.def \
	base/file.c base/file.h \
	base/json.h \
	base/json_parse.c \
	base/json_print.c \
	base/library.c base/library.h \
	base/lines.c base/lines.h \
	base/path.c base/path.h \
	base/suggest.c base/suggest.h \
	base/utf8.c base/utf8.h
