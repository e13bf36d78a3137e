#include "daemon/compiler/cuda/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include "daemon/compiler/cuda/cubin.h"

#define MAGIC 0xba55ed50
#define MAX_IMAGE_BYTES (128 * MIB)

enum { KIND_PTX = 1, KIND_CUBIN = 2 };
enum { IS_LZ4 = BIT(13), IS_ZSTD = BIT(15), IS_SPECIFIC = BIT(20), IS_FOR_FAMILY = BIT(21) };

struct fatbin_header {
	uint32_t magic;
	uint16_t version, header_size;
	uint64_t size; /* of the images that follow */
};

struct image_header {
	uint16_t kind, version;
	uint32_t header_size;
	uint64_t size; /* with its padding */
	uint32_t packed_size;
	uint32_t unused_1[2];
	uint32_t target;
	uint32_t unused_2[2];
	uint64_t flags;
	uint64_t unused_3;
	uint64_t unpacked_size;
};

struct image {
	struct image_header header;
	const char *data;
};

static bool take(struct span *rest, uint64_t size, struct span *part)
{
	if (size > rest->size)
		return false;
	*part = (struct span){rest->data, size};
	*rest = (struct span){(const char *)rest->data + size, rest->size - size};
	return true;
}

static bool take_image(struct span *rest, struct image *image)
{
	struct image_header *header = &image->header;
	struct span part;

	if (rest->size < sizeof(*header))
		return false;
	memcpy(header, rest->data, sizeof(*header));
	if (header->header_size < sizeof(*header) || !take(rest, header->header_size, &part) ||
	    !take(rest, header->size, &part))
		return false;
	image->data = part.data;
	return true;
}

/* Plain PTX suits every later device. All else stays within its family. */
static bool suits(const struct image_header *image, uint32_t target)
{
	if (image->kind == KIND_PTX && !(image->flags & (IS_SPECIFIC | IS_FOR_FAMILY)))
		return image->target <= target;
	return (image->kind == KIND_PTX || image->kind == KIND_CUBIN) &&
	       machine_code_suits(image->target, image->flags & IS_SPECIFIC, target);
}

/* A cubin before any PTX, then the newest, and then the one that may use more of the device. */
static uint64_t rank(const struct image_header *image)
{
	return (uint64_t)image->kind << 40 | (uint64_t)image->target << 2 |
	       (image->flags & IS_SPECIFIC ? 2 : (image->flags & IS_FOR_FAMILY) != 0);
}

static bool fail_as_damaged(struct error *err)
{
	return error_set(err, ERR_COMPILE, "the fatbin is cut short or damaged");
}

/* The copy is aligned, and a NUL follows it. */
static bool unpack(const struct image *image, struct arena *arena, struct span *code)
{
	const struct image_header *header = &image->header;
	size_t size = header->unpacked_size;

	if (!(header->flags & (IS_LZ4 | IS_ZSTD))) {
		*code = (struct span){arena_copy(arena, image->data, header->size), header->size};
		return true;
	}
	if (header->packed_size > MIN(header->size, MAX_IMAGE_BYTES) || size > MAX_IMAGE_BYTES)
		return false;

	char *data = arena_allocate(arena, size + 1);
	*code = (struct span){data, size};
	if (header->flags & IS_ZSTD)
		return ZSTD_decompress(data, size, image->data, header->packed_size) == size;
	return LZ4_decompress_safe(image->data, data, (int)header->packed_size, (int)size) ==
	       (int)size;
}

static bool find_best(struct span images, uint32_t target, struct image *best, struct error *err)
{
	struct bytes list = {0};
	struct image image;
	bool is_whole = true;

	while (images.size && (is_whole = take_image(&images, &image))) {
		const struct image_header *header = &image.header;

		if (suits(header, target) && (!best->data || rank(header) > rank(&best->header)))
			*best = image;
		if (header->kind == KIND_PTX || header->kind == KIND_CUBIN)
			bytes_printf(&list, "%s%s_%u%s%s", list.size ? ", " : "",
			             header->kind == KIND_PTX ? "compute" : "sm", header->target,
			             header->flags & IS_SPECIFIC ? "a" : "",
			             header->flags & IS_FOR_FAMILY ? "f" : "");
	}
	if (!is_whole)
		fail_as_damaged(err);
	else if (!best->data)
		error_format(err, ERR_UNSUPPORTED,
		             "the fatbin has no code for this device, which is sm_%u; it has %s",
		             target, list.size ? list.data : "no cubin and no PTX");
	bytes_free(&list);
	return is_whole && best->data;
}

bool fatbin_choose(struct compilation *compilation, struct cuda_build *build)
{
	struct span rest = compilation->request.kernel.code;
	struct error *err = &compilation->err;
	struct fatbin_header header = {0};
	struct image best = {0};
	struct span part;

	memcpy(&header, rest.data, MIN(rest.size, sizeof(header)));
	if (header.magic != MAGIC)
		return error_set(err, ERR_COMPILE,
		                 "this is not a fatbin; make one with `nvcc -fatbin`");
	if (header.header_size < sizeof(header) || !take(&rest, header.header_size, &part) ||
	    !take(&rest, header.size, &part))
		return fail_as_damaged(err);
	if (!find_best(part, compilation->request.target, &best, err))
		return false;
	if (!unpack(&best, &compilation->arena, &part) || !part.size)
		return fail_as_damaged(err);
	if (best.header.kind == KIND_PTX)
		build->ptx = part.data;
	else
		build->cubin = part;
	return true;
}
