#include "protocol/dtype_reader.h"

#include <strings.h>

/* A number in a name counts bits, as in Rust and MLIR. NumPy's f4 and c8 count bytes. */
static const char *const spellings[DTYPE_COUNT][3] = {
        [DTYPE_INT8] = {"i8", "int8_t"},
        [DTYPE_INT16] = {"i16", "int16_t", "short"},
        [DTYPE_INT32] = {"i32", "int32_t"},
        [DTYPE_INT64] = {"i64", "int64_t"},
        [DTYPE_UINT8] = {"u8", "uint8_t"},
        [DTYPE_UINT16] = {"u16", "uint16_t", "ushort"},
        [DTYPE_UINT32] = {"u32", "uint32_t"},
        [DTYPE_UINT64] = {"u64", "uint64_t"},
        [DTYPE_FLOAT16] = {"f16", "fp16", "half"},
        [DTYPE_BFLOAT16] = {"bf16"},
        [DTYPE_FLOAT32] = {"f32", "fp32", "single"},
        [DTYPE_FLOAT64] = {"f64", "fp64", "double"},
        [DTYPE_FLOAT8_E4M3FN] = {"e4m3", "f8_e4m3", "fp8_e4m3"},
        [DTYPE_FLOAT8_E5M2] = {"e5m2", "f8_e5m2", "fp8_e5m2"},
        [DTYPE_COMPLEX64] = {"c64"},
        [DTYPE_COMPLEX128] = {"c128"},
};

static const struct {
	const char *name;
	const char *choices;
} ambiguous[] = {
        {"float", "float32, as in C, or float64, as in NumPy"},
        {"int", "int32, as in C, or int64, as in NumPy"},
        {"uint", "uint32, as in GLSL, or uint64, as in NumPy"},
        {"long", "int32, as on Windows, or int64, as on Linux"},
        {"complex", "complex64, of two float32, or complex128, of two float64"},
        {"fp8", "float8_e4m3fn or float8_e5m2"},
        {"float8", "float8_e4m3fn or float8_e5m2"},
};

static bool is_spelling_of(const char *name, enum dtype dtype)
{
	for (size_t i = 0; i < ARRAY_LENGTH(*spellings) && spellings[dtype][i]; i++)
		if (!strcasecmp(name, spellings[dtype][i]))
			return true;
	return !strcasecmp(name, dtype_names[dtype]);
}

bool dtype_find(const char *name, enum dtype *dtype)
{
	for (enum dtype candidate = 0; candidate < DTYPE_COUNT; candidate++) {
		if (is_spelling_of(name, candidate)) {
			*dtype = candidate;
			return true;
		}
	}
	return false;
}

bool dtype_is_unambiguous(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(ambiguous); i++)
		if (!strcasecmp(name, ambiguous[i].name))
			return error_set(err, ERR_INVALID, "\"%s\" could mean two dtypes; write %s",
			                 name, ambiguous[i].choices);
	return true;
}

bool read_dtype(const struct reader *reader, const cJSON *value, enum dtype *result)
{
	const char *name = cJSON_GetStringValue(value);

	if (name && dtype_find(name, result))
		return true;
	if (name && !dtype_is_unambiguous(name, reader->err))
		return reader_locate(reader, value);
	return read_choice(reader, value, dtype_names, DTYPE_COUNT, result); /* for its errors */
}

bool is_complex(const cJSON *value)
{
	return cJSON_IsObject(value) && (json_get(value, "re") || json_get(value, "im"));
}

bool read_complex(const struct reader *reader, const cJSON *value, const cJSON *parts[2])
{
	return read_fields(reader, value, (const char *[]){"re", "im"}, 2, parts) &&
	       ((parts[0] && parts[1]) ||
	        reader_fail(reader, value, "a complex number needs both `re` and `im`"));
}

bool dtype_takes_complex(enum dtype dtype, struct error *err)
{
	return dtype_class(dtype) == DTYPE_CLASS_COMPLEX ||
	       error_set(err, ERR_INVALID, "%s cannot hold a complex number", dtype_names[dtype]);
}
