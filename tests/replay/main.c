/* Usage: test-replay GPUD FILE.json... */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/jobfile/job_file.h"
#include "protocol/rpc_error.h"
#include "tests/cases.h"
#include "tests/replay/daemon.h"

enum { MAX_TARGETS = 64 };

struct replay {
	struct test_daemon daemon;
	struct target targets[MAX_TARGETS];
	size_t n_targets;
	unsigned passed, failed, skipped;
};

static void list_targets(struct replay *replay, const cJSON *devices)
{
	bool has_cuda = false;
	const cJSON *device;
	const cJSON *api;

	cJSON_ArrayForEach (device, devices) {
		cJSON_ArrayForEach (api, json_get(device, "apis")) {
			printf("replaying on %s, through %s\n", json_text(device, "name"),
			       api->valuestring);
			replay->targets[replay->n_targets++] =
			        (struct target){json_text(device, "uuid"), api->valuestring,
			                        json_text(device, "kind")};
			has_cuda |= !strcmp(api->valuestring, "cuda");
		}
	}
#ifdef HAVE_CUDA
	if (!has_cuda)
		replay->targets[replay->n_targets++] = (struct target){NULL, "cuda", "gpu"};
#endif
}

static bool applies(const cJSON *test, const struct target *target)
{
	const cJSON *need;

	cJSON_ArrayForEach (need, json_get(test, "only"))
		if (strcmp(need->valuestring, target->api) != 0 &&
		    strcmp(need->valuestring, target->kind) != 0)
			return false;
	return true;
}

/* Returns NULL if the job would have had to run, and there is no device for it. */
static cJSON *submit(struct replay *replay, const char *folder, const cJSON *test,
                     const struct target *target)
{
	struct job_file job = {cJSON_Duplicate(json_get(test, "job"), true), .folder = folder};
	struct error error;
	cJSON *reply;

	choose_twins(job.json, strcmp(target->api, "cuda") != 0 ? API_VULKAN : API_CUDA);
	cJSON_AddStringToObject(job.json, "api", target->api);
	if (target->uuid)
		cJSON_AddStringToObject(job.json, "device", target->uuid);
	if (!job_file_resolve(&job, &error))
		reply = rpc_error_reply(&error);
	else if (target->uuid)
		reply = daemon_call(&replay->daemon, "submit", job.json);
	else
		reply = check_offline(job.json, replay->daemon.folder);
	job_file_free(&job);
	return reply;
}

enum verdict { PASSED, FAILED, NOT_RUN };

static enum verdict judge(const cJSON *test, cJSON *reply, struct bytes *difference)
{
	const cJSON *expected = json_get(test, "error");
	cJSON *error = json_get(reply, "error");

	if (!reply && (!expected || json_get(test, "fails_on_device")))
		return NOT_RUN;
	if (!expected && error) {
		bytes_printf(difference, ": %s\n%s", json_text(error, "message"),
		             json_text(json_get(error, "data"), "log"));
		return FAILED;
	}
	if (error)
		cJSON_AddStringToObject(json_get(error, "data"), "message",
		                        json_text(error, "message"));
	bool matches = expected ? reply_matches(expected, json_get(error, "data"), difference)
	                        : reply_matches(json_get(test, "reply"), json_get(reply, "result"),
	                                        difference);
	return matches ? PASSED : FAILED;
}

static enum verdict run_test(struct replay *replay, const char *folder, const cJSON *test,
                             const struct target *target)
{
	enum verdict verdict = PASSED;
	struct bytes difference = {0};

	for (int round = 0; verdict == PASSED && round < MAX(json_get_number(test, "times"), 1);
	     round++) {
		cJSON *reply = submit(replay, folder, test, target);

		verdict = judge(test, reply, &difference);
		cJSON_Delete(reply);
	}
	if (verdict == FAILED)
		printf("FAILED: %s [%s %s] %.2000s\n", test->string, target->api, target->kind,
		       bytes_string(&difference));
	bytes_free(&difference);
	return verdict;
}

static void run_file(struct replay *replay, const char *path)
{
	unsigned counts[3] = {0};
	struct job_file file = {0};
	struct error error;
	const cJSON *test;

	if (!job_file_read(&file, path, &error))
		errx(EXIT_FAILURE, "%s: %s", path, error.message);
	cJSON_ArrayForEach (test, file.json) {
		bool was_tried = false;

		for (size_t i = 0; i < replay->n_targets; i++) {
			if (applies(test, &replay->targets[i])) {
				counts[run_test(replay, file.folder, test, &replay->targets[i])]++;
				was_tried = true;
			}
		}
		counts[NOT_RUN] += !was_tried;
	}
	printf("%-24s %3u passed, %u failed, %u skipped for want of a device\n", basename(path),
	       counts[PASSED], counts[FAILED], counts[NOT_RUN]);
	replay->passed += counts[PASSED];
	replay->failed += counts[FAILED];
	replay->skipped += counts[NOT_RUN];
	job_file_free(&file);
}

int main(int argc, char **argv)
{
	struct replay replay = {0};

	if (argc < 3)
		errx(EXIT_FAILURE, "usage: test-replay GPUD FILE.json...");
	setlinebuf(stdout);
	daemon_start(&replay.daemon, argv[1]);
	cJSON *devices = daemon_call(&replay.daemon, "devices", NULL);
	list_targets(&replay, json_get(devices, "result"));
	for (int i = 2; i < argc; i++)
		run_file(&replay, argv[i]);
	cJSON_Delete(devices);
	replay.failed += !daemon_stop(&replay.daemon);
	printf("replay: %u passed, %u failed, %u skipped\n", replay.passed, replay.failed,
	       replay.skipped);
	return replay.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
