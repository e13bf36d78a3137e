/* Textures and surfaces. An image is a CUDA array, or plain memory if it is only fetched by index,
 * which allows a far greater length. */
#include <stdlib.h>
#include <utlist.h>

#include "daemon/runner/cuda/context.h"

/* Making and freeing an image takes longer than all the rest of a small job, so a few are kept. */
#define MAX_SPARE_BYTES (4 * MIB)
enum { MAX_SPARES = 8 };

struct handle {
	uint64_t value;
	bool is_surface;
};

struct image {
	CUDA_ARRAY3D_DESCRIPTOR shape;
	CUDA_RESOURCE_DESC resource;
	size_t row_bytes;
	struct bytes handles;
	struct image *prev, *next;
};

static struct image *spares; /* the oldest first */

static bool is_flat(const struct image *image)
{
	return image->resource.resType == CU_RESOURCE_TYPE_LINEAR;
}

static CUDA_ARRAY3D_DESCRIPTOR shape_of(const struct plan_binding *binding)
{
	static const CUarray_format formats[DTYPE_COUNT] = {
	        [DTYPE_INT8] = CU_AD_FORMAT_SIGNED_INT8,
	        [DTYPE_INT16] = CU_AD_FORMAT_SIGNED_INT16,
	        [DTYPE_INT32] = CU_AD_FORMAT_SIGNED_INT32,
	        [DTYPE_UINT8] = CU_AD_FORMAT_UNSIGNED_INT8,
	        [DTYPE_UINT16] = CU_AD_FORMAT_UNSIGNED_INT16,
	        [DTYPE_UINT32] = CU_AD_FORMAT_UNSIGNED_INT32,
	        [DTYPE_FLOAT16] = CU_AD_FORMAT_HALF,
	        [DTYPE_FLOAT32] = CU_AD_FORMAT_FLOAT,
	};
	static const unsigned flags[N_LAYERS] = {
	        [LAYERS_STACK] = CUDA_ARRAY3D_LAYERED,
	        [LAYERS_CUBE] = CUDA_ARRAY3D_CUBEMAP,
	        [LAYERS_CUBES] = CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_LAYERED,
	};
	struct image_form form = binding->form;

	return (CUDA_ARRAY3D_DESCRIPTOR){
	        .Width = binding->extent[0],
	        .Height = form.rank > 1 ? binding->extent[1] : 0,
	        .Depth = form.rank > 2 || form.layers ? binding->extent[2] : 0,
	        .Format = formats[binding->dtype],
	        .NumChannels = binding->channels,
	        .Flags = flags[form.layers] |
	                 (binding->kind == BINDING_SURFACE ? CUDA_ARRAY3D_SURFACE_LDST : 0),
	};
}

static bool have_one_shape(const CUDA_ARRAY3D_DESCRIPTOR *a, const CUDA_ARRAY3D_DESCRIPTOR *b)
{
	return a->Width == b->Width && a->Height == b->Height && a->Depth == b->Depth &&
	       a->Format == b->Format && a->NumChannels == b->NumChannels && a->Flags == b->Flags;
}

static bool check_size(CUresult result, const struct image *image, struct error *err)
{
	const CUDA_ARRAY3D_DESCRIPTOR *shape = &image->shape;

	if (result == CUDA_ERROR_INVALID_VALUE)
		return error_set(err, ERR_LIMIT,
		                 "%zu x %zu x %zu texels are too many for this kind of texture or "
		                 "surface on this device",
		                 shape->Width, MAX(shape->Height, 1), MAX(shape->Depth, 1));
	return cuda_ok(result, "make a texture or surface", err);
}

static struct image *make_image(const struct plan_binding *binding, struct error *err)
{
	struct image *image = allocate(sizeof(*image));
	CUDA_RESOURCE_DESC *resource = &image->resource;
	CUresult result;

	image->shape = shape_of(binding);
	image->row_bytes = image->shape.Width * binding->channels * dtype_size(binding->dtype);
	if (binding->form.is_flat) {
		resource->resType = CU_RESOURCE_TYPE_LINEAR;
		resource->res.linear.format = image->shape.Format;
		resource->res.linear.numChannels = binding->channels;
		resource->res.linear.sizeInBytes = image->row_bytes;
		result = driver.cuMemAlloc(&resource->res.linear.devPtr, image->row_bytes);
	} else {
		resource->resType = CU_RESOURCE_TYPE_ARRAY;
		result = driver.cuArray3DCreate(&resource->res.array.hArray, &image->shape);
	}
	if (check_size(result, image, err))
		return image;
	free(image);
	return NULL;
}

static struct image *create_image(UNUSED struct context *context,
                                  const struct plan_binding *binding, struct error *err)
{
	CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(binding);
	struct image *image = spares;

	while (image &&
	       (is_flat(image) != binding->form.is_flat || !have_one_shape(&image->shape, &shape)))
		image = image->next;
	if (!image)
		return make_image(binding, err);
	DL_DELETE(spares, image);
	return image;
}

static void destroy_spare(struct image *image)
{
	DL_DELETE(spares, image);
	if (is_flat(image))
		driver.cuMemFree(image->resource.res.linear.devPtr);
	else
		driver.cuArrayDestroy(image->resource.res.array.hArray);
	free(image);
}

void cuda_drop_images(void)
{
	while (spares)
		destroy_spare(spares);
}

static void free_image(UNUSED struct context *context, struct image *image)
{
	const struct handle *handles = (const struct handle *)image->handles.data;
	const struct image *counted;
	size_t n_spares;

	for (size_t i = 0; i < image->handles.size / sizeof(*handles); i++)
		(handles[i].is_surface ? driver.cuSurfObjectDestroy
		                       : driver.cuTexObjectDestroy)(handles[i].value);
	bytes_free(&image->handles);
	DL_APPEND(spares, image);
	DL_COUNT(spares, counted, n_spares);
	if (image->row_bytes * MAX(image->shape.Height, 1) * MAX(image->shape.Depth, 1) >
	    MAX_SPARE_BYTES)
		destroy_spare(image);
	else if (n_spares > MAX_SPARES)
		destroy_spare(spares);
}

static bool copy_image(struct context *context, struct image *image, struct slice slice,
                       bool to_image, struct error *err)
{
	CUstream stream = cuda_context(context)->stream;
	CUarray array = image->resource.res.array.hArray;
	size_t height = MAX(image->shape.Height, 1);
	CUDA_MEMCPY3D copy = {
	        .srcMemoryType = to_image ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_ARRAY,
	        .srcDevice = cuda_address(slice),
	        .srcArray = array,
	        .srcPitch = image->row_bytes,
	        .srcHeight = height,
	        .dstMemoryType = to_image ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_DEVICE,
	        .dstDevice = cuda_address(slice),
	        .dstArray = array,
	        .dstPitch = image->row_bytes,
	        .dstHeight = height,
	        .WidthInBytes = image->row_bytes,
	        .Height = height,
	        .Depth = MAX(image->shape.Depth, 1),
	};

	/* Kernels cannot write a flat one. */
	return cuda_ok(is_flat(image)
	                       ? driver.cuMemcpyDtoDAsync(image->resource.res.linear.devPtr,
	                                                  cuda_address(slice), slice.size, stream)
	                       : driver.cuMemcpy3DAsync(&copy, stream),
	               "copy a texture or surface", err);
}

static CUDA_TEXTURE_DESC sampler_of(const struct plan_binding *binding)
{
	static const CUaddress_mode modes[N_ADDRESS_MODES] = {
	        [ADDRESS_CLAMP] = CU_TR_ADDRESS_MODE_CLAMP,
	        [ADDRESS_WRAP] = CU_TR_ADDRESS_MODE_WRAP,
	        [ADDRESS_MIRROR] = CU_TR_ADDRESS_MODE_MIRROR,
	        [ADDRESS_BORDER] = CU_TR_ADDRESS_MODE_BORDER,
	};
	struct sampler sampler = binding->sampler;
	CUaddress_mode mode = modes[sampler.address];

	return (CUDA_TEXTURE_DESC){
	        .addressMode = {mode, mode, mode},
	        .filterMode = sampler.filter == FILTER_LINEAR ? CU_TR_FILTER_MODE_LINEAR
	                                                      : CU_TR_FILTER_MODE_POINT,
	        .flags = (binding->form.scales ? 0 : CU_TRSF_READ_AS_INTEGER) |
	                 (sampler.is_normalized ? CU_TRSF_NORMALIZED_COORDINATES : 0),
	};
}

static bool encode_image(struct image *image, const struct plan_binding *binding, void *value,
                         struct error *err)
{
	bool is_surface = binding->kind == BINDING_SURFACE;
	CUDA_TEXTURE_DESC sampler = sampler_of(binding);
	CUtexObject made;

	if (!check_size(is_surface
	                        ? driver.cuSurfObjectCreate(&made, &image->resource)
	                        : driver.cuTexObjectCreate(&made, &image->resource, &sampler, NULL),
	                image, err))
		return false;
	bytes_append(&image->handles, &(struct handle){made, is_surface}, sizeof(struct handle));
	memcpy(value, &made, sizeof(made));
	return true;
}

static void encode_address(struct slice slice, void *value)
{
	memcpy(value, &(CUdeviceptr){cuda_address(slice)}, sizeof(CUdeviceptr));
}

const struct object_backend cuda_objects = {
        .create_image = create_image,
        .free_image = free_image,
        .copy_image = copy_image,
        .encode_image = encode_image,
        .encode_map = cuda_encode_map,
        .encode_address = encode_address,
};
