#include "daemon/runner/cuda/context.h"

static CUtensorMapDataType type_of(const struct tensor_map *map)
{
	switch (map->dtype) {
	case DTYPE_INT32:
		return CU_TENSOR_MAP_DATA_TYPE_INT32;
	case DTYPE_INT64:
		return CU_TENSOR_MAP_DATA_TYPE_INT64;
	case DTYPE_FLOAT16:
		return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
	case DTYPE_BFLOAT16:
		return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
	case DTYPE_FLOAT32:
		return map->is_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
		                    : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
	case DTYPE_FLOAT64:
		return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
	default:
		return (const CUtensorMapDataType[]){
		        [1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
		        [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
		        [4] = CU_TENSOR_MAP_DATA_TYPE_UINT32,
		        [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64,
		}[dtype_size(map->dtype)];
	}
}

/* The driver numbers such settings from 1 for the least width, and each doubles the last. */
static unsigned number_width(unsigned bytes, unsigned least)
{
	return __builtin_ffs((int)(bytes / least));
}

/* NVIDIA's notes on driver 595: on Blackwell, this bit makes a map of a small tensor fault. */
static void mend_small_map(const struct context *context, const struct tensor_map *map,
                           CUtensorMap *encoded)
{
	enum { FIRST_BLACKWELL = 100, LAST_BLACKWELL = 121, WRONG_BIT = 21 };

	if (context->info.target >= FIRST_BLACKWELL && context->info.target <= LAST_BLACKWELL &&
	    map->span < 128 * KIB)
		encoded->opaque[1] &= ~(UINT64_C(1) << WRONG_BIT);
}

bool cuda_encode_map(struct context *context, const struct tensor_map *map, struct slice slice,
                     void *value, struct error *err)
{
	cuuint32_t box[MAX_MAP_RANK];
	cuuint32_t element_strides[MAX_MAP_RANK];
	CUtensorMap encoded;

	for (size_t axis = 0; axis < MAX_MAP_RANK; axis++) {
		box[axis] = map->box[axis];
		element_strides[axis] = map->element_strides[axis];
	}

	CUresult result = driver.cuTensorMapEncodeTiled(
	        &encoded, type_of(map), map->rank, cuda_pointer(slice), map->sides,
	        map->strides + 1, box, element_strides, number_width(map->interleave, 16),
	        number_width(map->swizzle, 32), number_width(map->l2_promotion, 64),
	        map->fills_nan);
	if (result == CUDA_ERROR_INVALID_VALUE)
		return error_set(err, ERR_INVALID,
		                 "the driver refuses the tensor map of this buffer");
	if (!cuda_ok(result, "make a tensor map", err))
		return false;
	mend_small_map(context, map, &encoded);
	memcpy(value, &encoded, sizeof(encoded));
	return true;
}
