/* Usage: bench-round-trip SOCKET EXPECTED COUNT WINDOW [FIRST_JOB] JOB
 * Submits a job, given as JSON, COUNT times with up to WINDOW of them under way. Every reply must
 * contain the text EXPECTED. Prints the times as JSON. FIRST_JOB is run once, before. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/client.h"

static void submit(struct client *client, const char *job)
{
	client_send(client, "submit", (struct span){job, strlen(job)}, 0);
}

static void expect(struct client *client, const char *expected)
{
	struct error error = {0};
	char *line;
	size_t length;

	if (client_receive(client, -1, &line, &length, &error) != CLIENT_REPLY)
		errx(EXIT_FAILURE, "no reply: %s", error.message);
	if (!strstr(line, expected))
		errx(EXIT_FAILURE, "wrong reply: %s", line);
}

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Sets the time between each reply and the one before it. */
static void run(struct client *client, const char *job, const char *expected, size_t window,
                uint64_t *gaps, size_t count)
{
	uint64_t last = monotonic_ns();

	for (size_t sent = 0, done = 0; done < count; done++) {
		for (; sent < MIN(count, done + window); sent++)
			submit(client, job);
		expect(client, expected);
		gaps[done] = monotonic_ns() - last;
		last += gaps[done];
	}
}

int main(int argc, char **argv)
{
	struct client client;
	struct error error;

	if (argc != 6 && argc != 7)
		errx(EXIT_FAILURE,
		     "usage: bench-round-trip SOCKET EXPECTED COUNT WINDOW [FIRST_JOB] JOB");
	if (!client_connect(&client, argv[1], &error))
		errx(EXIT_FAILURE, "%s", error.message);
	if (argc == 7) {
		submit(&client, argv[5]);
		expect(&client, "\"result\"");
	}

	size_t count = MAX(strtoul(argv[3], NULL, 10), 1);
	size_t window = MAX(strtoul(argv[4], NULL, 10), 1);
	uint64_t *gaps = allocate(count * sizeof(*gaps));
	run(&client, argv[argc - 1], argv[2], window, gaps, howmany(count, 10));

	uint64_t started_at = monotonic_ns();
	run(&client, argv[argc - 1], argv[2], window, gaps, count);
	double seconds = (double)(monotonic_ns() - started_at) / NS_PER_S;
	qsort(gaps, count, sizeof(*gaps), ascending);
	uint64_t median = gaps[count / 2];
	uint64_t p99 = gaps[count * 99 / 100];
	printf("{\"median_us\": %.2f, \"p99_us\": %.2f, \"per_second\": %.0f}\n",
	       (double)median / NS_PER_US, (double)p99 / NS_PER_US, (double)count / seconds);
	free(gaps);
	client_close(&client);
	return EXIT_SUCCESS;
}
