/* The driver writes what kernels print, and failed asserts, to the process's own output. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/runner/cuda/context.h"

/* Ample for the calls that the compiler lets through; a full queue would drop some in silence. */
#define QUEUE_BYTES (64 * MIB)

bool cuda_catch_printed(struct cuda_context *cuda, struct error *err)
{
	if (!cuda->has_print_queue &&
	    !cuda_ok(driver.cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, QUEUE_BYTES),
	             "make room for printf", err))
		return false;
	cuda->has_print_queue = true;
	if (cuda->printed >= 0)
		return true;

	/* The seal makes a flood's writes fail instead of filling the memory. */
	cuda->printed = memfd_create("gpud-printed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (cuda->printed < 0 || ftruncate(cuda->printed, 2 * MAX_PRINTED_BYTES) ||
	    fcntl(cuda->printed, F_ADD_SEALS, F_SEAL_GROW) ||
	    dup2(cuda->printed, STDOUT_FILENO) < 0 || dup2(cuda->printed, STDERR_FILENO) < 0)
		return error_set(err, ERR_INTERNAL, "cannot catch what kernels print: %m");
	return true;
}

void cuda_take_printed(struct context *context, struct bytes *printed)
{
	struct cuda_context *cuda = cuda_context(context);

	driver.cuStreamSynchronize(cuda->stream); /* polling does not flush the device's queue */
	fflush(stdout);
	clearerr(stdout);

	uint64_t written = lseek(cuda->printed, 0, SEEK_CUR);
	size_t size = MIN(written, MAX_PRINTED_BYTES);
	if (file_read_at(cuda->printed, bytes_reserve(printed, size), size, 0))
		bytes_commit(printed, size);
	if (written > size)
		bytes_printf(printed, "\n[the output is cut: only %zu bytes of it are shown]\n",
		             size);
	lseek(cuda->printed, 0, SEEK_SET);
}
