#include "daemon/children/programs.h"

#include <stdlib.h>
#include <utlist.h>

/* Small enough to keep an idle daemon lean; the disk holds the rest. */
#define MAX_UNUSED_BYTES (4 * MIB)

static size_t memory_of(const struct cached_program *program)
{
	return sizeof(*program) + program->encoded.capacity + 4 * KIB;
}

static void program_free(struct cached_program *program)
{
	if (program->state != PROGRAM_FAILED)
		HASH_DEL(program->cache->table, program);
	bytes_free(&program->request);
	bytes_free(&program->encoded);
	arena_free(&program->arena);
	free(program);
}

static void take_from_unused(struct cached_program *program)
{
	DL_DELETE(program->cache->unused, program);
	program->cache->unused_bytes -= memory_of(program);
}

static void program_unref(struct cached_program *program)
{
	struct programs *cache = program->cache;

	if (--program->holders)
		return;
	if (program->state == PROGRAM_COMPILING)
		compilers_cancel(cache->compilers, &program->compile);
	if (program->state != PROGRAM_READY) {
		program_free(program);
		return;
	}
	/* The newest stays whatever its size, or a large program would never be warm. */
	while (cache->unused && cache->unused_bytes + memory_of(program) > MAX_UNUSED_BYTES) {
		struct cached_program *oldest = cache->unused;

		take_from_unused(oldest);
		program_free(oldest);
	}
	DL_APPEND(cache->unused, program);
	cache->unused_bytes += memory_of(program);
}

static void stop_waiting(struct program_hold *hold)
{
	if (hold->waits)
		DL_DELETE(hold->program->waiting, hold);
	hold->waits = false;
}

/* Thousands of jobs may wait for one program, so only some are told in each round of the loop. */
static void tell_waiting(struct task *telling)
{
	struct cached_program *program = CONTAINER_OF(telling, struct cached_program, telling);
	uint64_t deadline = monotonic_ns() + NS_PER_MS;

	while (program->waiting && monotonic_ns() < deadline) {
		struct program_hold *hold = program->waiting;

		stop_waiting(hold);
		hold->settled(hold, program->failure, program->log);
	}
	if (program->waiting)
		task_defer(program->cache->compilers->tasks, telling);
	else
		program_unref(program);
}

static void settle(struct cached_program *program, const struct error *err, const char *log)
{
	program->state = err ? PROGRAM_FAILED : PROGRAM_READY;
	program->failure = err ? arena_copy(&program->arena, err, sizeof(*err)) : NULL;
	program->log = err ? arena_string(&program->arena, log) : "";
	if (err)
		HASH_DEL(program->cache->table, program);
	bytes_free(&program->request);
	program->holders++;
	program->telling.run = tell_waiting;
	tell_waiting(&program->telling);
}

static bool decode(struct cached_program *program)
{
	return program_decode(bytes_span(&program->encoded), &program->arena, &program->program) &&
	       (!program->n_entries || program->program.n_entries == program->n_entries);
}

static void write_to_disk(uv_work_t *disk)
{
	struct cached_program *program = disk->data;

	disk_cache_write(&program->cache->disk, &program->key, bytes_span(&program->encoded));
}

static void on_written(uv_work_t *disk, UNUSED int status)
{
	program_unref(disk->data);
}

static void on_compiled(struct compile_task *task, const struct error *err, const char *log,
                        struct span encoded)
{
	struct cached_program *program = CONTAINER_OF(task, struct cached_program, compile);
	struct error malformed;

	bytes_append(&program->encoded, encoded.data, encoded.size);
	if (!err && !decode(program)) {
		error_format(&malformed, ERR_INTERNAL, "the compiler returned a malformed program");
		err = &malformed;
	}
	if (!err) {
		program->holders++; /* the write */
		uv_queue_work(program->cache->loop, &program->disk, write_to_disk, on_written);
	}
	settle(program, err, log);
}

static void read_from_disk(uv_work_t *disk)
{
	struct cached_program *program = disk->data;

	if (disk_cache_read(&program->cache->disk, &program->key, &program->encoded) &&
	    !decode(program))
		bytes_free(&program->encoded);
}

static void on_read(uv_work_t *disk, UNUSED int status)
{
	struct cached_program *program = disk->data;
	struct programs *cache = program->cache;

	if (program->encoded.size) {
		cache->counters.disk_hits++;
		settle(program, NULL, "");
	} else if (program->waiting) {
		cache->counters.compiles++;
		program->state = PROGRAM_COMPILING;
		compilers_submit(cache->compilers, &program->compile);
	}
	program_unref(program);
}

static struct cached_program *program_fetch(struct programs *cache, struct program_order *order)
{
	struct cached_program *program = allocate(sizeof(*program));

	*program = (struct cached_program){
	        .key = order->key,
	        .id = ++cache->last_id,
	        .state = PROGRAM_READING,
	        .cache = cache,
	        .holders = 1, /* the read */
	        .request = order->request,
	        .n_entries = order->n_entries,
	        .compile = {order->key.uid, order->affinity, bytes_span(&order->request),
	                    on_compiled},
	        .disk.data = program,
	};
	order->request = (struct bytes){0};
	HASH_ADD(hh, cache->table, key, sizeof(program->key), program);
	uv_queue_work(cache->loop, &program->disk, read_from_disk, on_read);
	return program;
}

void program_order_begin(struct program_order *order, uid_t uid,
                         const struct compile_request *request)
{
	struct bytes identity = {0};

	*order = (struct program_order){.key.uid = uid, .n_entries = request->n_entries};
	compile_request_identify(&identity, request);
	order->key.request = XXH3_128bits(identity.data, identity.size);
	bytes_free(&identity);
}

void program_order_write(struct program_order *order, const struct compile_request *request)
{
	compile_request_encode(&order->request, request);
	order->affinity = compile_request_affinity(request);
}

static struct cached_program *find(const struct programs *programs, const struct program_key *key)
{
	struct cached_program *program;

	HASH_FIND(hh, programs->table, key, sizeof(*key), program);
	return program;
}

bool programs_has(const struct programs *programs, const struct program_order *order)
{
	return find(programs, &order->key);
}

bool programs_acquire(struct programs *programs, struct program_order *order,
                      struct program_hold *hold)
{
	struct cached_program *program = find(programs, &order->key);

	if (program)
		programs->counters.memory_hits++;
	else
		program = program_fetch(programs, order);
	bytes_free(&order->request);

	if (!program->holders++)
		take_from_unused(program);
	hold->program = program;
	hold->waits = program->state != PROGRAM_READY || program->waiting;
	if (hold->waits)
		DL_APPEND(program->waiting, hold);
	return !hold->waits;
}

void program_release(struct program_hold *hold)
{
	if (!hold->program)
		return;
	stop_waiting(hold);
	program_unref(hold->program);
	hold->program = NULL;
}

void programs_init(struct programs *programs, uv_loop_t *loop, struct compilers *compilers,
                   const char *folder, uint64_t max_disk_bytes)
{
	*programs = (struct programs){.loop = loop, .compilers = compilers};
	disk_cache_init(&programs->disk, folder, max_disk_bytes);
}

void programs_free(struct programs *programs)
{
	while (programs->table)
		program_free(programs->table);
}
