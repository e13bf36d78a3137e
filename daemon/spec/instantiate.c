/* The job that a spec becomes with one run's sizes. */
#include "daemon/spec/parser.h"
#include "daemon/spec/values.h"

struct copier {
	const struct job_spec *job;
	const struct value *values;
	struct arena *arena;
};

static size_t find_first_use(const struct job_spec *job, uintptr_t from)
{
	size_t low = 0;

	for (size_t high = job->n_size_uses; low < high;) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t)job->size_uses[middle].place < from)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Copies some of the job's memory, and puts in the sizes that go there. */
static void *copy_with_sizes(const struct copier *copier, const void *original, size_t size)
{
	const struct job_spec *job = copier->job;
	char *copy = arena_copy(copier->arena, original, size);

	for (size_t i = find_first_use(job, (uintptr_t)original); i < job->n_size_uses; i++) {
		const struct size_use *use = &job->size_uses[i];
		size_t offset = (uintptr_t)use->place - (uintptr_t)original;

		if (offset >= size)
			break;
		memcpy(copy + offset, &copier->values[use->var].number.magnitude, sizeof(uint64_t));
	}
	return copy;
}

#define COPY(copier, items, count) \
	((items) = copy_with_sizes(copier, items, (count) * sizeof(*(items))))

static struct argument *copy_arguments(const struct copier *copier, struct argument *args,
                                       size_t count)
{
	COPY(copier, args, count);
	for (size_t i = 0; i < count; i++)
		if (args[i].kind == ARGUMENT_LIST || args[i].kind == ARGUMENT_STRUCT)
			args[i].items = copy_arguments(copier, args[i].items, args[i].n_items);
		else if (args[i].kind == ARGUMENT_TENSOR_MAP)
			COPY(copier, args[i].map, 1);
	return args;
}

static void copy_steps(const struct copier *copier, struct step_list *list)
{
	COPY(copier, list->steps, list->count);
	for (struct step_spec *step = list->steps; step < list->steps + list->count; step++) {
		if (step->kind == STEP_LOOP)
			copy_steps(copier, &step->loop.body);
		if (step->kind == STEP_LAUNCH && copier->job->n_size_uses)
			step->launch.args =
			        copy_arguments(copier, step->launch.args, step->launch.n_args);
	}
}

void job_instantiate(const struct job_spec *job, const struct value *values, struct arena *arena,
                     struct job_spec *copy)
{
	struct copier copier = {job, values, arena};

	*copy = *job;
	COPY(&copier, copy->buffers, copy->n_buffers);
	for (size_t i = 0; i < copy->n_buffers; i++) {
		struct buffer_spec *buffer = &copy->buffers[i];

		COPY(&copier, buffer->shape.sides, buffer->shape.rank);
		if (buffer->like)
			buffer->like = copy->buffers + (buffer->like - job->buffers);
	}
	copy_steps(&copier, &copy->steps);
}

/* The buffer that it is `like` comes first, as it may get its shape from data too. */
static bool adopt_data(struct job_spec *job, struct buffer_spec *buffer, const struct value *values,
                       struct arena *arena, struct error *err)
{
	if (!buffer->has_shape && buffer->like &&
	    !adopt_data(job, buffer->like, values, arena, err))
		return false;
	buffer_follow_like(buffer);
	if (buffer->source != SOURCE_VAR)
		return true;

	const struct value *value = &values[buffer->var.index];
	struct shape shape = value->shape;
	shape.sides = arena_copy(arena, shape.sides, shape.rank * sizeof(*shape.sides));
	return buffer_adopt_data(buffer, shape, value->size, err) ||
	       error_locate(err, "values.%s", job->vars[buffer->var.index].name);
}

bool job_adopt_data(struct job_spec *copy, const struct value *values, struct arena *arena,
                    struct error *err)
{
	for (size_t i = 0; i < copy->n_buffers; i++)
		if (copy->buffers[i].source == SOURCE_VAR &&
		    !adopt_data(copy, &copy->buffers[i], values, arena, err))
			return false;
	return true;
}
