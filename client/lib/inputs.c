#include "client/lib/inputs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/reply.h" /* uthash, as this library sets it up */
#include "protocol/stamp.h"

struct input {
	int fd;
	uint64_t request; /* that attaches it */
	UT_hash_handle hh;
	char region[];
};

static struct input *find(const struct inputs *inputs, const char *region)
{
	struct input *input;

	HASH_FIND_STR(inputs->by_region, region, input);
	return input;
}

static void forget(struct inputs *inputs, struct input *input)
{
	HASH_DEL(inputs->by_region, input);
	close(input->fd);
	free(input);
}

/* Jobs may write to a writable file, and only the daemon knows when. So it stamps those itself, as
 * it does any file that is left out here. */
void inputs_attach(struct inputs *inputs, const char *region, int fd, uint64_t request)
{
	if (find(inputs, region) || (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY ||
	    !stamp_of_file(fd).links)
		return;

	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return;

	size_t length = strlen(region);
	struct input *input = allocate(sizeof(*input) + length + 1);
	input->fd = copy;
	input->request = request;
	memcpy(input->region, region, length + 1);
	HASH_ADD_KEYPTR(hh, inputs->by_region, input->region, length, input);
}

void inputs_detach(struct inputs *inputs, const char *region)
{
	struct input *input = find(inputs, region);

	if (input)
		forget(inputs, input);
}

void inputs_stamp(const struct inputs *inputs, cJSON *job)
{
	cJSON *buffer;

	if (!inputs->by_region)
		return;
	cJSON_ArrayForEach (buffer, json_get(job, "buffers")) {
		const struct input *input = find(inputs, json_text(buffer, "region"));

		if (input)
			stamp_add_to_buffer(buffer, stamp_of_file(input->fd));
	}
}

void inputs_note_failure(struct inputs *inputs, uint64_t request)
{
	for (struct input *input = inputs->by_region; input; input = input->hh.next) {
		if (input->request == request) {
			forget(inputs, input);
			return;
		}
	}
}

void inputs_free(struct inputs *inputs)
{
	while (inputs->by_region)
		forget(inputs, inputs->by_region);
}
