#include "daemon/compiler/type_table.h"

#include "protocol/dtype.h"

size_t type_table_count(const struct type_table *table)
{
	return table->types.size / sizeof(struct type);
}

struct type *type_table_at(const struct type_table *table, uint32_t index)
{
	return (struct type *)table->types.data + index;
}

uint32_t type_table_reserve(struct type_table *table, uint32_t count)
{
	static const struct type any = {TYPE_OPAQUE, .align = 1, .dtypes = ANY_DTYPE};
	uint32_t first = type_table_count(table);

	for (uint32_t i = 0; i < count; i++)
		bytes_append(&table->types, &any, sizeof(any));
	return first;
}

void type_table_set(struct type_table *table, uint32_t index, struct type type)
{
	uint64_t data_size = type.size;

	if (type.kind == TYPE_SCALAR) {
		type.dtypes |= BIT(type.dtype);
	} else if (type.kind == TYPE_POINTER) {
		type.dtypes = BIT(DTYPE_UINT64);
	} else if (type.kind == TYPE_ARRAY) {
		type.dtypes = type_table_at(table, type.inner)->dtypes;
		data_size = (uint64_t)type.count * type_table_at(table, type.inner)->data_size;
	} else if (type.kind == TYPE_STRUCT) {
		data_size = 0;
		for (uint32_t i = 0; i < type.count; i++) {
			type.dtypes |= type_table_at(table, type.inner + i)->dtypes;
			data_size += type_table_at(table, type.inner + i)->data_size;
		}
	}
	type.data_size = MIN(data_size, type.size);
	*type_table_at(table, index) = type;
}

const struct type *type_table_take(struct type_table *table, struct arena *arena, size_t *count)
{
	const struct type *types = arena_copy(arena, table->types.data, table->types.size);

	*count = type_table_count(table);
	bytes_free(&table->types);
	return types;
}
