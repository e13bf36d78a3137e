/* cuBLAS, loaded when a job first multiplies matrices. */
#include <cublas_v2.h>

#include "daemon/ipc/toolkit.h"
#include "daemon/runner/cuda/context.h"

#define BLAS_FUNCTIONS(X)                \
	X(cublasCreate)                  \
	X(cublasDestroy)                 \
	X(cublasGemmEx_64)               \
	X(cublasGemmStridedBatchedEx_64) \
	X(cublasGetStatusString)         \
	X(cublasSetMathMode)             \
	X(cublasSetStream)

static struct {
#define X(function) IMPORTED(function);
	BLAS_FUNCTIONS(X)
#undef X
} blas;

static enum error_kind kind_of(cublasStatus_t status)
{
	switch (status) {
	case CUBLAS_STATUS_ALLOC_FAILED:
		return ERR_OUT_OF_MEMORY;
	case CUBLAS_STATUS_NOT_SUPPORTED:
	case CUBLAS_STATUS_ARCH_MISMATCH:
		return ERR_UNSUPPORTED;
	default:
		return ERR_INTERNAL;
	}
}

static bool blas_ok(cublasStatus_t status, struct error *err)
{
	return status == CUBLAS_STATUS_SUCCESS ||
	       error_set(err, kind_of(status), "cuBLAS: %s", blas.cublasGetStatusString(status));
}

static bool blas_open(struct cuda_context *cuda, struct error *err)
{
	static const struct import imports[] = {
#define X(function) IMPORT(blas, function),
	        BLAS_FUNCTIONS(X)
#undef X
	};

	if (!toolkit_load(TOOLKIT_CUBLAS, imports, ARRAY_LENGTH(imports), err))
		return error_prefix(err, "matmul on CUDA needs cuBLAS: ");
	return blas_ok(blas.cublasCreate(&cuda->blas), err) &&
	       blas_ok(blas.cublasSetStream(cuda->blas, cuda->stream), err) &&
	       blas_ok(blas.cublasSetMathMode(cuda->blas,
	                                      CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
	               err);
}

void cuda_close_blas(struct cuda_context *cuda)
{
	if (cuda->blas)
		blas.cublasDestroy(cuda->blas);
	cuda->blas = NULL;
}

/* cuBLAS is column-major, so it is asked for the transposed product: the operands swap. */
static cublasStatus_t multiply(cublasHandle_t handle, const struct gemm_shape *shape, const void *a,
                               const void *b, void *c)
{
	static const cudaDataType types[DTYPE_COUNT] = {
	        [DTYPE_FLOAT16] = CUDA_R_16F,
	        [DTYPE_BFLOAT16] = CUDA_R_16BF,
	        [DTYPE_FLOAT32] = CUDA_R_32F,
	        [DTYPE_FLOAT64] = CUDA_R_64F,
	};
	bool is_double = shape->dtype == DTYPE_FLOAT64;
	cudaDataType type = types[shape->dtype];
	cublasComputeType_t precision = is_double     ? CUBLAS_COMPUTE_64F
	                                : shape->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
	                                              : CUBLAS_COMPUTE_32F;
	const void *one = is_double ? (void *)&(double){1} : &(float){1};
	const void *zero = &(double){0};
	int64_t m = (int64_t)shape->m;
	int64_t n = (int64_t)shape->n;
	int64_t k = (int64_t)shape->k;

	if (shape->count == 1)
		return blas.cublasGemmEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, one, b, type,
		                            n, a, type, k, zero, c, type, n, precision,
		                            CUBLAS_GEMM_DEFAULT);
	return blas.cublasGemmStridedBatchedEx_64(
	        handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, one, b, type, n,
	        (int64_t)shape->strides[1], a, type, k, (int64_t)shape->strides[0], zero, c, type,
	        n, m * n, (int64_t)shape->count, precision, CUBLAS_GEMM_DEFAULT);
}

bool cuda_gemm(struct context *context, const struct gemm_shape *shape,
               const struct slice slices[3], struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);

	if (!cuda->blas && !blas_open(cuda, err))
		return false;
	return blas_ok(multiply(cuda->blas, shape, cuda_pointer(slices[0]), cuda_pointer(slices[1]),
	                        cuda_pointer(slices[2])),
	               err);
}
