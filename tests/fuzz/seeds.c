/* Usage: fuzz-seeds FOLDER FILE.json...
 * Turns job files and replay files into first inputs, in a subfolder for each target. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/npy.h"
#include "client/lib/jobfile/job_file.h"
#include "client/lib/jobfile/params.h"
#include "daemon/compiler/compilation.h"
#include "daemon/ipc/messages.h"
#include "daemon/ipc/outcome.h"
#include "daemon/ipc/window.h"
#include "protocol/frames.h"
#include "tests/fuzz/link_moves.h"
#include "tests/fuzz/planning.h"
#include "tests/fuzz/session_moves.h"

struct sower {
	const char *folder;
	char *scratch; /* for compilers */
	unsigned n_seeds;
};

/* Empties `seed`. */
static void sow(struct sower *sower, const char *target, struct bytes *seed)
{
	char *path = string_format("%s/%s/seed-%u", sower->folder, target, sower->n_seeds++);

	if (!file_write(path, bytes_span(seed)))
		err(EXIT_FAILURE, "%s", path);
	free(path);
	bytes_free(seed);
}

#define PUT_MOVES(out, ...) \
	bytes_append(out, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define ASKS(request) CLIENT_ASKS, 0, request, 0

static void put_body(struct bytes *moves, const struct bytes *body)
{
	bytes_append(moves, &(uint16_t){body->size}, sizeof(uint16_t));
	bytes_append(moves, body->data, body->size);
}

/* A session with a channel, a region, a kept buffer and a prepared job. */
static void begin_session(struct bytes *moves)
{
	PUT_MOVES(moves, 0, ASKS(ASK_CHANNEL), ASKS(ASK_ATTACH), CLIENT_ASKS, 0, ASK_HOLD, 1,
	          ASKS(ASK_PREPARE), ASKS(ASK_KEEP), ALL_GOES_WELL, 0);
}

/* Each request, among runs that meet with each thing that can happen. */
static void sow_sessions(struct sower *sower)
{
	struct bytes moves = {0};
	struct bytes frame = {0};

	for (size_t request = 0; request < ARRAY_LENGTH(session_requests); request++) {
		for (int move = CLIENT_LEAVES; move < N_SESSION_MOVES; move++) {
			begin_session(&moves);
			PUT_MOVES(&moves, ASKS(request), ASKS(ASK_RUN), ASKS(request), CLIENT_RUNS,
			          0, 0, move % N_FRAME_VALUE_KINDS, CHILDREN_WARM_UP, 0,
			          request % 2 ? BATCH_STARTS : RUN_STARTS, 0, ASKS(request),
			          LOOP_TURNS, 0, move, 0);
			/* Two turns, unless the move takes them as its operands. */
			for (int i = 0; i < 2; i++)
				PUT_MOVES(&moves, LOOP_TURNS + N_SESSION_MOVES, 1);
			PUT_MOVES(&moves, CLIENT_RUNS, 0, 0, 0);
			sow(sower, "session", &moves);
		}
	}
	/* A result that is longer than the ring, and a daemon that goes to sleep on it. */
	begin_session(&moves);
	PUT_MOVES(&moves, CLIENT_RUNS, 0, LONG_BLANKS, FRAME_INTEGER, CHILDREN_WARM_UP, 0,
	          RUN_SUCCEEDS, 0, LOOP_TURNS, 0, TIME_PASSES, 0, 12, TIME_PASSES, 0, 12);
	sow(sower, "session", &moves);

	frame_put_run(&frame, &(struct run_frame){.name = "a"});
	frame_put_value(&frame, &(struct frame_value){"v", FRAME_INTEGER, {1}});
	begin_session(&moves);
	PUT_MOVES(&moves, CLIENT_SENDS_BODY, 0, FRAME_RUN);
	put_body(&moves, &frame);
	sow(sower, "session", &moves);
	bytes_free(&frame);
}

/* Prepares a job and runs it twice. */
static void sow_prepared(struct sower *sower, const cJSON *job)
{
	struct bytes moves = {0};
	struct bytes text = {0};

	bytes_append_string(&text, "{\"method\":\"prepare\",\"params\":{\"name\":\"j\",\"job\":");
	json_print(&text, job);
	bytes_append_string(&text, "}}\n");
	for (int i = 0; i < 2; i++)
		bytes_append_string(
		        &text, "{\"method\":\"run\",\"params\":{\"name\":\"j\",\"values\":{}}}\n");
	PUT_MOVES(&moves, 0, CLIENT_WRITES, 0);
	put_body(&moves, &text);
	sow(sower, "session", &moves);
	bytes_free(&text);
}

/* Empties `body`. */
static void sow_message(struct sower *sower, enum message_type type, struct bytes *body)
{
	struct bytes moves = {0};

	PUT_MOVES(&moves, CHILD_SENDS, type);
	put_body(&moves, body);
	PUT_MOVES(&moves, DAEMON_RECEIVES, DAEMON_SLEEPS);
	sow(sower, "link", &moves);
	if (type != MESSAGE_COMPILED) {
		PUT_MOVES(&moves, 0, ASKS(ASK_KEEP),
		          type == MESSAGE_OUTCOME ? CHILDREN_WARM_UP : LOOP_TURNS, 0, CHILD_LIES, 0,
		          type);
		put_body(&moves, body);
		sow(sower, "session", &moves);
	}
	bytes_free(body);
}

static void sow_devices(struct sower *sower)
{
	struct bytes body = {0};

	wire_put_error(&body, NULL);
	WIRE_PUT_ARRAY(&body, model_devices, API_COUNT);
	sow_message(sower, MESSAGE_DEVICES, &body);
}

static void sow_outcome(struct sower *sower, const struct error *failure)
{
	/* The ticket of a runner's first run. */
	struct outcome outcome = {WINDOW_SIZE, .succeeded = !failure,
	                          .times = {&(struct step_time){0}, sizeof(struct step_time)}};
	struct bytes body = {0};

	if (failure)
		outcome.error = *failure;
	outcome_encode(&body, &outcome);
	sow_message(sower, MESSAGE_OUTCOME, &body);
}

static void sow_compiled(struct sower *sower, struct span program)
{
	struct bytes body = {0};

	wire_put_error(&body, NULL);
	wire_put_string(&body, "");
	wire_put_span(&body, program);
	wire_put_number(&body, false);
	sow_message(sower, MESSAGE_COMPILED, &body);
}

static void sow_npy_header(struct sower *sower, const struct buffer_spec *buffer)
{
	struct array array = {buffer->dtype, .rank = buffer->shape.rank};
	struct bytes header = {0};

	for (size_t i = 0; i < array.rank; i++)
		array.sides[i] = buffer->shape.sides[i];
	npy_print_header(&header, &array);
	sow(sower, "npy", &header);
}

static void sow_data_files(struct sower *sower)
{
	struct array array = {DTYPE_INT16, 2, {2, 2}, 8, .fd = -1, .data = "12345678"};
	struct named_array arrays[] = {{"a", &array}, {"b", &array}};
	struct bytes file = {0};
	struct error error;

	for (int is_npz = 0; is_npz < 2; is_npz++) {
		int fd = memfd_create("seed", MFD_CLOEXEC);

		if (!(is_npz ? npz_write : safetensors_write)(arrays, 2, fd, &error) ||
		    lseek(fd, 0, SEEK_SET) || !file_read_all(fd, "a seed", MIB, &file, &error))
			errx(EXIT_FAILURE, "%s", error.message);
		close(fd);
		sow(sower, "data", &file);
	}
	bytes_append_string(&file, "# note\r\nx;\"y\"\n1,5;-2e3\nnan;1234567890123456789e-20\n");
	sow(sower, "data", &file);
}

static bool append_program(struct sower *sower, struct bytes *scene, struct kernel_spec *kernel)
{
	uint32_t target = model_devices[language_api(kernel->language)].target;
	struct compilation compilation = {{target, *kernel, &kernel->entry, .n_entries = 1},
	                                  .folder = sower->scratch};
	struct bytes encoded = {0};
	bool ok = compilation_run(&compilation);

	if (ok) {
		/* The daemon never looks into it, so mutations there would be wasted. */
		compilation.program.binary.size = 0;
		program_encode(&encoded, &compilation.program);
		wire_put_span(scene, bytes_span(&encoded));
		sow_compiled(sower, bytes_span(&encoded));
	}
	bytes_free(&encoded);
	compilation_free(&compilation);
	return ok;
}

/* In the form that bind_fuzz.c reads. */
static void sow_scene(struct sower *sower, const cJSON *json, const struct job_spec *job,
                      enum api api)
{
	struct bytes scene = {0};

	wire_put_number(&scene, api);
	WIRE_PUT_ARRAY(&scene, &model_devices[api], 1);
	wire_put_number(&scene, job->n_kernels);
	for (size_t i = 0; i < job->n_kernels; i++)
		if (!append_program(sower, &scene, &job->kernels[i]))
			goto out;
	json_print(&scene, json);
	sow(sower, "bind", &scene);
out:
	bytes_free(&scene);
}

/* Nothing compiles a seed's code again, and it would draw most of the mutations. */
static void shorten_code(cJSON *json, const struct job_spec *job)
{
	const struct kernel_spec *spec = job->kernels;
	cJSON *kernel;

	cJSON_ArrayForEach (kernel, json_get(json, "kernels")) {
		enum language language = spec++->language;

		cJSON_DeleteItemFromObject(kernel, "source");
		json_set(kernel, "base64", cJSON_CreateString("Ow=="));
		json_set(kernel, "language", cJSON_CreateString(language_names[language]));
	}
}

static void sow_text(struct sower *sower, const cJSON *json)
{
	struct bytes text = {0};

	json_print(&text, json);
	sow(sower, "job", &text);
}

static void sow_resolved(struct sower *sower, cJSON *json, enum api api)
{
	struct arena arena = {0};
	struct job_spec job;
	struct error error;
	const cJSON *kernel;

	cJSON_ArrayForEach (kernel, json_get(json, "kernels"))
		sow_text(sower, kernel);
	bool is_planned = plan_json(json, api, &model_devices[api], &arena, &job, &error);
	if (is_planned && (job.api == api || job.api == API_ANY)) {
		shorten_code(json, &job);
		sow_scene(sower, json, &job, api);
		if (api == API_CUDA)
			sow_prepared(sower, json);
		for (size_t i = 0; i < job.n_buffers; i++)
			sow_npy_header(sower, &job.buffers[i]);
	}
	sow_text(sower, json);
	sow_outcome(sower, is_planned ? NULL : &error);
	arena_free(&arena);
}

static void sow_job(struct sower *sower, const cJSON *json, const char *folder, enum api api)
{
	struct job_file file = {cJSON_Duplicate(json, true), .folder = folder};
	struct error error;
	cJSON *combinations = params_take(file.json, NULL, 0, 1, &error);

	choose_twins(file.json, api);
	if (combinations && params_apply(file.json, combinations->child, &error) &&
	    job_file_resolve(&file, &error))
		sow_resolved(sower, file.json, api);
	cJSON_Delete(combinations);
	job_file_free(&file);
}

static void sow_file(struct sower *sower, const char *path)
{
	struct job_file file = {0};
	struct error error;
	const cJSON *test;

	if (!job_file_read(&file, path, &error))
		errx(EXIT_FAILURE, "%s: %s", path, error.message);
	for (enum api api = 0; api < API_COUNT; api++) {
		if (json_get(file.json, "steps"))
			sow_job(sower, file.json, file.folder, api);
		cJSON_ArrayForEach (test, file.json)
			if (json_get(test, "job"))
				sow_job(sower, json_get(test, "job"), file.folder, api);
	}
	job_file_free(&file);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(EXIT_FAILURE, "usage: fuzz-seeds FOLDER FILE.json...");

	struct sower sower = {argv[1], .scratch = string_format("%s/scratch", argv[1])};
	if (!file_make_folders(sower.scratch, S_IRWXU))
		err(EXIT_FAILURE, "%s", sower.scratch);
	sow_devices(&sower);
	sow_sessions(&sower);
	sow_data_files(&sower);
	for (int i = 2; i < argc; i++)
		sow_file(&sower, argv[i]);
	file_remove_tree(sower.scratch);
	free(sower.scratch);
	return EXIT_SUCCESS;
}
